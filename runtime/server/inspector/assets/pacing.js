// When to ask the server again.

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

/**
 * Gives a function that asks for `work` to be done. Requests that come meanwhile become one more
 * run, after a rest as long as the last run took: the thread that answers also runs the agents.
 * @param {() => Promise<void>} work It must not throw.
 */
export function coalesced(work) {
  const LEAST_REST = 150;
  let isWanted = false;
  let isBusy = false;
  return async () => {
    isWanted = true;
    if (isBusy) {
      return;
    }
    isBusy = true;
    while (isWanted) {
      isWanted = false;
      const start = performance.now();
      await work();
      await pause(Math.min(Math.max(LEAST_REST, performance.now() - start), 2000));
    }
    isBusy = false;
  };
}

/**
 * Does `work` now and then while the tab is visible, since only single sessions have a stream of
 * events. Gives a function that asks for it at once.
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<void>} work It must not throw.
 */
export function polling(signal, work, interval = 1500) {
  const refresh = coalesced(work);
  (async () => {
    for (await pause(0); !signal?.aborted; await untilVisible()) {
      refresh();
      await pause(interval);
    }
  })();
  return refresh;
}

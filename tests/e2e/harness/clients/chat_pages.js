// The real clients of two protocols, as a page would use them. Each line of input is a call of a
// page's method, and is answered by a line with what that page then shows.

const { createRequire } = require("node:module");
const { createInterface } = require("node:readline");

const load = createRequire(`${process.argv[2]}/`);
const ai = load("ai/ui");
const { HttpAgent } = load("@ag-ui/client");

class Chat extends ai.AbstractChat {}

const pause = () => new Promise((done) => setTimeout(done, 10));

class VercelPage {
  constructor(url, headers, id, messages) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (at, message) => (state.messages[at] = structuredClone(message)),
      snapshot: (value) => structuredClone(value),
    };
    this.chat = new Chat({
      id,
      state,
      transport: new ai.DefaultChatTransport({ api: `${url}/v1/ui/agent`, headers }),
      sendAutomaticallyWhen: (chat) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
    });
  }

  send(text, png) {
    const file = { type: "file", mediaType: "image/png", url: `data:image/png;base64,${png}` };
    return this.chat.sendMessage({ text, files: png ? [file] : [] });
  }

  rejoin = () => this.chat.resumeStream();
  resend = () => this.chat.sendMessage();
  regenerate = () => this.chat.regenerate();

  async respond(responses) {
    for (const [id, output] of Object.entries(responses)) {
      await ("approved" in output
        ? this.chat.addToolApprovalResponse({ id, ...output })
        : this.chat.addToolOutput({ toolCallId: id, output }));
    }
    do {
      await pause();
    } while (["submitted", "streaming"].includes(this.chat.status));
  }

  view() {
    const { messages, error } = this.chat;
    const parts = messages.flatMap((message) => message.parts);
    const tools = parts.filter(ai.isToolUIPart);
    const isPrompt = (part) => part.type.startsWith("tool-perdure_");
    const kinds = { "tool-perdure_answer": "question", "tool-perdure_settle": "doubt" };
    return {
      messages,
      error: error?.message,
      texts: parts
        .flatMap((part) => part.parts ?? [part])
        .filter(ai.isTextUIPart)
        .map((part) => part.text),
      calls: tools
        .filter((part) => !isPrompt(part))
        .map((part) => [ai.getToolName(part), part.state.startsWith("output-")]),
      asks: tools.flatMap((part) => {
        if (part.state === "approval-requested") {
          return [{ id: part.approval.id, kind: "approval", arguments: part.input }];
        }
        const isOpen = isPrompt(part) && part.state === "input-available";
        return isOpen ? [{ id: part.toolCallId, kind: kinds[part.type], ...part.input }] : [];
      }),
    };
  }
}

class AgUiPage {
  constructor(url, headers, threadId, initialMessages) {
    this.agent = new HttpAgent({
      url: `${url}/v1/ag-ui/agent`,
      headers,
      threadId,
      initialMessages,
    });
  }

  send(text, png) {
    const image = { type: "image", source: { type: "data", mimeType: "image/png", value: png } };
    const content = png ? [{ type: "text", text }, image] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.rejoin();
  }

  respond(responses) {
    this.resume = Object.entries(responses).map(([interruptId, payload]) =>
      payload ? { interruptId, status: "resolved", payload } : { interruptId, status: "cancelled" },
    );
    return this.rejoin();
  }

  resend = () => this.rejoin();

  // The client accepts a stream that is cut short, so this looks for the last event.
  async rejoin() {
    this.error = undefined;
    let failure = "the stream was cut short";
    const watcher = {
      onRunFinishedEvent: () => void (failure = this.resume = undefined),
      onRunErrorEvent: ({ event }) => void (failure = event.message),
    };
    await this.agent.runAgent({ resume: this.resume }, watcher).catch((error) => {
      failure = error.message;
    });
    this.error = failure;
  }

  view() {
    const { messages, pendingInterrupts } = this.agent;
    const kinds = {
      tool_call: "approval",
      input_required: "question",
      "perdure:in_doubt": "doubt",
    };
    const hasResult = (call) => messages.some((message) => message.toolCallId === call.id);
    return {
      messages,
      error: this.error,
      texts: messages.filter((each) => each.role !== "tool" && each.content).map((m) => m.content),
      calls: messages
        .flatMap((message) => message.toolCalls ?? [])
        .map((call) => [call.function.name, hasResult(call)]),
      asks: pendingInterrupts.map(({ id, reason, metadata }) => ({
        id,
        kind: kinds[reason],
        ...metadata,
      })),
    };
  }
}

async function main() {
  const pages = new Map();
  console.error = () => {}; // The AG-UI client logs each failure that it also throws.
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, method, ...values] = JSON.parse(line);
    if (method === "vercel" || method === "ag-ui") {
      pages.set(name, new (method === "vercel" ? VercelPage : AgUiPage)(...values));
    } else if (method === "finish") {
      await pages.get(name).work;
    } else if (method !== "look") {
      pages.get(name).work = pages.get(name)[method](...values);
    }
    console.log(JSON.stringify(pages.get(name).view()));
  }
}

// After a lost connection, that client also rejects a promise that nobody can await.
process.on("unhandledRejection", (error) => {
  if (error.message !== "terminated") throw error;
});
main().then(() => process.exit());

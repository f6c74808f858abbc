// A chat page on the AG-UI stream. It keeps only the chat's id: after a reload, a run without
// messages brings the whole conversation, and then the rest of the reply.

const given = new URLSearchParams(location.hash.slice(1));
// A link cannot send the token that the page has to another server.
if (given.has("token")) {
  sessionStorage.token = given.get("token");
  sessionStorage.server = given.get("server") ?? "http://127.0.0.1:7383";
}
onhashchange = () => location.reload();
history.replaceState(null, "", location.pathname);
const { server, token } = sessionStorage;
const threadId = (sessionStorage.chat ??= crypto.randomUUID());

const composer = document.getElementById("composer");
const decisions = document.getElementById("decisions");
const status = document.getElementById("status");
let messages = [];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // A string stays text.
  return made;
}

function draw() {
  const rows = messages.flatMap(({ role, content, toolCalls = [] }) => [
    ...(content ? [element("p", { className: role }, content)] : []),
    ...toolCalls.map(({ function: call }) =>
      element("p", { className: "call" }, `${call.name} ${call.arguments}`),
    ),
  ]);
  document.getElementById("messages").replaceChildren(...rows);
}

function message(id, role) {
  if (!messages.some((each) => each.id === id)) messages.push({ id, role });
  return messages.find((each) => each.id === id);
}

function take(event) {
  if (event.type === "MESSAGES_SNAPSHOT") {
    messages = event.messages;
  } else if (event.type === "TEXT_MESSAGE_START") {
    message(event.messageId, event.role).content = "";
  } else if (event.type === "TEXT_MESSAGE_CONTENT") {
    message(event.messageId).content += event.delta;
  } else if (event.type === "TOOL_CALL_START") {
    const call = { id: event.toolCallId, function: { name: event.toolCallName, arguments: "" } };
    (message(event.parentMessageId, "assistant").toolCalls ??= []).push(call);
  } else if (event.type === "TOOL_CALL_ARGS") {
    const calls = messages.flatMap((each) => each.toolCalls ?? []);
    calls.find((call) => call.id === event.toolCallId).function.arguments += event.delta;
  } else if (event.type === "TOOL_CALL_RESULT") {
    const { toolCallId, content } = event;
    Object.assign(message(event.messageId, "tool"), { toolCallId, content });
  }
  draw();
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
    }
  }
}

// Gives the run's last event, or nothing if the connection was lost before that.
async function request(resume) {
  const response = await fetch(`${server}/v1/ag-ui/shop`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify({ threadId, runId: crypto.randomUUID(), messages, resume }),
  });
  if (!response.ok) {
    return response.status < 500 ? (await response.json()).error : undefined;
  }
  status.textContent = "";
  for await (const event of eventsOf(response)) {
    if (event.code === "perdure:rejoin") return;
    if (event.type === "RUN_FINISHED" || event.type === "RUN_ERROR") return event;
    take(event);
  }
}

// To send a request again is safe: no message or decision counts twice.
async function run(resume = []) {
  composer.querySelector("button").disabled = true;
  decisions.replaceChildren();
  let last;
  while (!(last = await request(resume).catch(() => undefined))) {
    status.textContent = "Reconnecting…";
    await new Promise((done) => setTimeout(done, 1000));
  }
  // The request was refused, perhaps as someone else had decided. The session has what is true.
  const refusal = last.outcome || last.type === "RUN_ERROR" ? undefined : last.message;
  if (refusal && messages.length > 0) {
    messages = [];
    await run();
    status.textContent = refusal;
    return;
  }
  status.textContent = last.message ?? "";
  decisions.replaceChildren(...(last.outcome?.interrupts ?? []).map(card));
  composer.querySelector("button").disabled = decisions.hasChildNodes();
}

function card({ id, reason, message, metadata }) {
  const form = element("form", { onsubmit: (event) => event.preventDefault() });
  const respond = (payload) => run([{ interruptId: id, status: "resolved", payload }]);
  const button = (label, payload) =>
    element("button", { onclick: () => respond(payload()) }, label);
  if (reason === "input_required") {
    const input = element("input", { ariaLabel: message });
    const answer = button("Answer", () => ({ answer: input.value }));
    form.append(element("p", {}, message), input, answer);
    return form;
  }
  const [field, yes, no] =
    reason === "tool_call"
      ? ["approved", "Approve", "Deny"]
      : ["happened", "It happened", "It did not happen"];
  form.append(
    element("p", {}, `${metadata.tool} ${JSON.stringify(metadata.arguments)}\n${message}`),
    button(yes, () => ({ [field]: true })),
    button(no, () => ({ [field]: false })),
  );
  return form;
}

composer.onsubmit = (event) => {
  event.preventDefault();
  message(crypto.randomUUID(), "user").content = composer.elements.text.value;
  composer.reset();
  draw();
  run();
};

if (token) run();
else status.textContent = "Open this page with #token=TOKEN after its address.";

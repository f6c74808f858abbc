"""A mistake in an agent file is named, with its line, before anything runs."""

import pytest

MODEL = '[model]\nprovider = "replay"\nfile = "replies.jsonl"\n'
TOOL = '[tools.pay]\ncommand = ["true"]\n'
URL_TOOL = '[tools.pay]\nurl = "http://bank.test/"\n'
INVOICE = """parameters = '{"type": "object", "properties": {"invoice": {"type": "integer"}}}'\n"""


def step(name):
    return f'[[steps]]\nid = "{name}"\ntool = "pay"\n'


KNOWN = "[variables]\nr = { all = [7] }\n"
GATE = MODEL + TOOL + INVOICE + "approval = "
SHELL = 'builtin = ["shell"]\n' + MODEL + "[tools.shell]\n"
FIRST = step("a") + 'arguments = { invoice = 1 }\nsave_as = "r"\n'
SAVED = TOOL + INVOICE + FIRST
STRICT = (
    TOOL
    + 'parameters = { properties = { invoice = {}, memo = {} }, required = ["invoice"], '
    + "additionalProperties = false }\n"
    + FIRST
)
UNDO = 'undo = { tool = "pay", arguments = { invoice = '
LATER = step("b") + 'needs = ["a"]\n'

# Each file has its mistake on the line that ends with #!.
MISTAKES = [
    ('nmae = "payer" #!\n' + MODEL, "did you mean 'name'"),
    (MODEL + "[limit] #!\nturns = 3", "did you mean 'limits'"),
    (MODEL + 'base_ulr = "x" #!', "did you mean 'base_url'"),
    (MODEL + TOOL + "aproval = true #!", "did you mean 'approval'"),
    (MODEL + "[tools.shell] #!\nsandbox = true", "its name under 'builtin'"),
    (MODEL + TOOL + 'effect = "idempotant" #!', "did you mean 'idempotent'"),
    ('builtin = ["read_fiel"] #!\n' + MODEL, "did you mean 'read_file'"),
    (MODEL + TOOL + INVOICE + 'key = ["invioce"] #!', "did you mean 'invoice'"),
    (MODEL + 'name = "unclosed #!\nstream = true', "string"),
    (MODEL + 'stream = "yes" #!', "true or false"),
    (MODEL + "[limits]\nturns = 0 #!", "from 1"),
    (MODEL + 'api_key_env = "sk-a-value" #!', "never a value"),
    (MODEL + 'base_url = "localhost:8080" #!', "http"),
    ('\n[model] #!\nname = "m"', "needs a 'base_url'"),
    (MODEL + '[role]\ntemplate = "For {{company}}." #!', "--var company=VALUE"),
    (MODEL + '[role]\nfile = "absent.md" #!', "absent.md"),
    (MODEL + '[tools.pay] #!\ndescription = "Pay."', "'command' or 'url'"),
    (MODEL + '[tools.pay]\ncommand = "./pay.sh" #!', "a list of strings"),
    (MODEL + '[tools.pay]\ncommand = ["./absent.sh"] #!', "relative to the agent file"),
    (MODEL + '[tools.pay]\ncommand = ["./replies.jsonl"] #!', "chmod +x"),
    (MODEL + '[tools."x:y"] #!\ncommand = ["true"]', "a tool's name"),
    (MODEL + '[tools.recall] #!\ncommand = ["true"]', "runtime_tools"),
    (MODEL + TOOL + "parameters = '{oops' #!", "not valid JSON"),
    (MODEL + TOOL + 'parameters = { type = "objet" } #!', "JSON Schema"),
    (TOOL + '[[steps]]\nid = "a"\ntool = "pya" #!', "did you mean 'pay'"),
    (TOOL + step("fetch") + step("b") + 'needs = ["fecth"] #!', "did you mean 'fetch'"),
    (TOOL + step("a") + 'needs = ["b"] #!\n' + step("b") + 'needs = ["a"]', "a -> b -> a"),
    (TOOL + step("a") + 'arguments = { n = "{{count}}" } #!', "'count' has no value"),
    (TOOL + step("a") + 'arguments = { n = ["{{r.all[0]}}"] } #!', "'r' has no value"),
    (TOOL + step("a") + 'arguments = { n = "{{r.all[-1]}}" } #!', "{{r.all[-1]}} cannot be filled"),
    (TOOL + step("a") + 'arguments = { n = "{{r.unit price}}" } #!', "price}} cannot be filled"),
    (TOOL + step("a") + 'arguments = { n = "{{n * 2}}" } #!', "{{n * 2}} cannot be filled"),
    (KNOWN + TOOL + step("a") + 'arguments = { n = "{{r.al}}" } #!', "did you mean 'all'"),
    (SAVED + step("b") + 'arguments = { invoice = "{{r.id}}" } #!', "make one need the other"),
    (SAVED + LATER + 'arguments = { invoice = "x", memo = "{{r.id}}" } #!', "type integer"),
    (STRICT + LATER + 'arguments = { memo = "{{r.id}}" } #!', "invoice is required"),
    (STRICT + LATER + 'arguments = { invioce = "{{r.id}}" } #!', "not a known property"),
    (TOOL + step("a") + 'arguments = { n = "{{item.id}}" } #!', "with 'for_each' have an item"),
    (TOOL + step("a") + 'for_each = "{{item.all}}" #!', "{{item.all}} cannot be filled"),
    (TOOL + step("a") + 'for_each = "{{all}}" #!', "'all' has no value"),
    (TOOL + step("a") + 'when = { value = "{{go}}", const = true } #!', "'go' has no value"),
    (TOOL + step("a") + 'arguments = { n = "{{result}}" } #!', "'result' has no value"),
    (SAVED + UNDO + '"{{reslt.id}}" } } #!', "'reslt' has no value"),
    (SAVED + UNDO + '"x", memo = "{{result.id}}" } } #!', "invoice must be of type integer"),
    (SAVED + 'undo = { tool = "pya" } #!', "'pya'"),
    (GATE + '{ value = "{{invoice}}", maximun = 1 } #!', "did you mean 'maximum'"),
    (GATE + '{ value = "{{invoice}}", not = { cnost = 1 } } #!', "did you mean 'const'"),
    (GATE + '{ value = "{{invoice}}", maximum = "1" } #!', "maximum must be a number"),
    (GATE + '{ value = "{{invoice}}", maximum = 1, pattern = "a" } #!', "different types"),
    (GATE + '{ value = "{{invoice}}", format = "iban" } #!', "cannot test the format"),
    (GATE + '{ value = "{{invoice}}" } #!', "needs a keyword"),
    (GATE + '{ value = "invoice", maximum = 1 } #!', "with a placeholder"),
    (GATE + '{ value = "{{invioce}}", maximum = 1 } #!', "has no parameter 'invioce'"),
    (GATE + '"yes" #!', "or a condition"),
    (SHELL + 'allow = ["git status; ls"] #!', "could never match"),
    (SHELL + 'allow = ["*"] #!', "without a wildcard"),
    (SHELL + 'approval = false\nallow = ["ls"] #!', "every command runs"),
    (TOOL + step("a") + 'goal = "{{ r | upper }}" #!', "{{ r | upper }} cannot be filled"),
    (KNOWN + MODEL + '[role]\ntemplate = "For {{r.all[1]}}." #!', "r.all has 1 item"),
    (MODEL + '[tools.pay]\ncommand = ["echo", "{{sum}}"] #!', "{{sum}} cannot be filled"),
    (MODEL + '[tools.pay]\nurl = "http://bank.test/{{id}}" #!', "{{id}} cannot be filled"),
    (MODEL + URL_TOOL + 'headers = { X-Team = "{{team}}" } #!', "{{team}} cannot be filled"),
    (MODEL + '[mcp.bank] #!\ncommand = "a"\nenv = { A = "{{b}}" }', "{{b}} cannot be filled"),
    (TOOL + INVOICE + step("a") + 'arguments = { invoice = "x" } #!', "does not fit pay"),
    (TOOL + '[[steps]]\nid = "think" #!', "[model]"),
]


@pytest.fixture(autouse=True)
def _replies(perdure):
    perdure.write("replies.jsonl", '{"content": "Done."}\n')


@pytest.mark.parametrize(("text", "advice"), MISTAKES, ids=[advice for _, advice in MISTAKES])
def test_a_mistake_is_reported_with_its_line_and_the_way_out(perdure, text, advice):
    line = text[: text.index("#!")].count("\n") + 1

    result = perdure.run(perdure.write("agent.toml", text), "Go.", status=2)

    assert f"agent.toml:{line}:" in result.err
    assert advice in result.err
    assert perdure.json("list") == []


def test_a_missing_agent_file_is_named(perdure):
    assert "absent.toml" in perdure.run("absent.toml", "Go.", status=2).err


def test_files_saved_on_windows_read_the_same(perdure, model):
    def from_windows(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    perdure.write("role.md", from_windows("Line one.\nLine two."))
    text = perdure.agent(role={"file": "role.md"}).read_text()
    model.replies("Done.")

    agent = perdure.write("agent.toml", from_windows(text))
    perdure.run(agent, "-", stdin=from_windows("Do this.\nAnd that.\n").encode())

    assert model.requests[0].text == "Line one.\nLine two.\nDo this.\nAnd that."
    mistaken = perdure.write("agent.toml", from_windows(text + "oops = 1\n"))
    assert "agent.toml:3:" in perdure("run", mistaken, "Go.", status=2).err


def test_parameters_reach_the_model_as_written_in_json_or_in_toml(perdure, model):
    schema = '{"type":"object","properties":{"to":{"type":"string"},"amount":{"type":"number"}}}'
    properties = {"to": {"type": "string"}, "amount": {"type": "number"}}
    tools = {
        "as_json": {"command": ["true"], "parameters": schema},
        "as_toml": {
            "command": ["true"],
            "parameters": {"type": "object", "properties": properties},
        },
    }
    model.replies("Done.")

    perdure.run(perdure.agent(tools=tools), "Go.")

    assert model.requests[0].body.count(schema.encode()) == 2


def test_a_command_gets_escaped_braces_and_those_of_other_languages(perdure):
    words = r"""['sh', '-c', 'echo "$@" > said', '-', '\{{end}}', '{{.Id}}', '{{"a": 1}}']"""

    perdure.run(perdure.write("agent.toml", f"[tools.pay]\ncommand = {words}\n" + step("a")))

    assert (perdure.work / "said").read_text() == '{{end}} {{.Id}} {{"a": 1}}\n'

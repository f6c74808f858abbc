"""What the server reports, and what a message can carry."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, TypeAdapter

from perdure import values

Status = Literal[
    "running", "interrupted", "waiting", "sleeping", "done", "failed", "cancelled", "moved"
]
Interruption = Literal["crash", "queued", "stopped", "not_started"]
Report = dict[str, Any]  # As the command line prints it with --json.


class Record(BaseModel):
    """Fields that the server sends and the class does not name are attributes too."""

    model_config = ConfigDict(extra="allow", frozen=True)


class Items(Record):
    total: int
    done: int  # These include the undone.
    skipped: int
    failed: int
    undone: int


class Activity(Record):
    """A call that is open or in doubt, or an item of a step that has failed."""

    step: str | None  # Or the key that a program gave the call.
    item: int | None
    attempt: int
    undo: bool
    tool: str
    call: str | None
    status: str
    reason: str | None
    until: datetime | None


class Step(Record):
    id: str
    goal: str
    needs: list[str]
    done: bool
    result: str | None
    status: str
    attempts: int
    items: Items | None  # For a step with `for_each`.


class Note(Record):
    id: str
    text: str
    source: str
    scope: str
    tags: list[str]
    score: float | None = None  # From a search.


class Call(Record):
    call: str  # Its id.
    tool: str
    arguments: Any
    reason: str
    question: bool = False  # It waits for an answer, and not for approval.
    login: bool = False  # Its MCP server wants one.
    until: datetime | None = None
    subagent: str | None = None  # The session that has the call, if it is another.
    version: str = ""  # A decision that names it applies only to the call as it is here.


class QueuedMessage(Record):
    id: str
    text: str  # Its first 4 KiB.


class Decision(Record):
    decision: Literal["approved", "denied", "answered", "settled", "cancelled"]
    call: str | None
    tool: str | None
    by: str | None  # "user:NAME", "operator" or "local:LOGIN".
    time: datetime
    happened: bool | None = None  # For a settlement.


class Usage(Record):
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


class Summary(Record):
    id: str
    status: Status | Literal["damaged"]
    turn: int = 0
    agent: str = ""
    task: str = ""
    updated: datetime | None = None
    wake_at: datetime | None = None
    awaits: list[str] = []
    needs: str | None = None  # What it waits for from a person.
    interruption: Interruption | None = None


class LeftOut(Record):
    path: str
    reason: str


class Files(Record):
    """What the last checkpoint of a named workspace holds, and what it leaves out."""

    count: int
    bytes: int
    left_out: list[LeftOut]  # The first of them.
    left_out_total: int


class Session(Record):
    id: str
    status: Status
    reason: str | None  # Why it waits or sleeps, or has failed.
    wake_at: datetime | None  # Its next timer, while it sleeps or waits.
    awaits: list[str] = []  # The events that it waits for.
    answer: str | None
    turn: int
    seq: int
    agent: str
    task: str
    model: str | None
    workspace: str
    files: Files | None
    parent: str | None
    user: str | None
    variables: dict[str, Any]
    pins: list[str]
    steps: list[Step]
    activity: list[Activity]
    waiting: list[Call]
    unknown: list[Call]
    interrupted: list[Call]
    decisions: list[Decision]
    children: list[Summary]
    queued: int
    queue: list[QueuedMessage] = []
    interruption: Interruption | None = None
    usage: Usage
    trusted: bool
    answer_is_json: bool = False
    program: bool = False  # A workflow or another program makes its calls.
    _answer_type: Any = None

    @property
    def output(self) -> Any:
        """The answer as a Python value, of the agent's `answer` type. None until it is done."""
        if self.status != "done" or self.answer is None:
            return None
        if self.program:
            return values.decode(self.answer)
        if not self.answer_is_json:
            return self.answer
        return TypeAdapter(self._answer_type or Any).validate_json(self.answer)


class Event(Record):
    seq: int
    turn: int
    time: datetime
    event: dict[str, Any]

    @property
    def type(self) -> str:
        return str(self.event["type"])


class Turn(Record):
    turn: int
    open: bool = False
    tokens: dict[str, int]
    input: str = ""
    text: str = ""
    calls: list[dict[str, Any]]
    marks: list[dict[str, Any]]


class Checkpoint(Record):
    seq: int
    turn: int
    kind: Literal["delta", "snapshot"]
    bytes: int


class File(Record):
    path: str
    size: int | None
    text: str | None  # None if it is absent, binary or over 1 MiB.


class Labels(TypedDict, total=False):
    """What goes with a message."""

    images: Sequence[str]  # As data: URLs.
    mode: str
    preset: str
    type: Literal["instruction", "data", "chatter"]
    importance: float
    metadata: Mapping[str, Any]


class Inputs(Labels, total=False):
    """What a task or a resumed run can bring besides."""

    variables: Mapping[str, Any]
    pins: Sequence[str]

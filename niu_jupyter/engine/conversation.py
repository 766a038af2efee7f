"""The one way to start a turn: a new one, its replay, its retry or its repair."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.chat.history import Message
from ..core.errors import UsageError
from ..core.secrets import masked
from ..core.text import join_surrogates
from ..core.turn import effects
from ..core.turn.events import Ended, MessageId, Notice, Opened, Original, Placed, Sent
from ..core.turn.record import TurnRecord
from ..core.turn.request import REPAIR_MARK, Request
from ..core.turn.state import TurnState
from ..runtime import loop, offline
from .batches.throttle import Throttle
from .checks import CANNOT_DEFER, check
from .connection import Connection
from .shared_chat import SharedChat
from .turn import delivery
from .turn.options import Journaling, Policy, TurnOptions
from .turn.repair import Checking, takes_its_value
from .turn.run import Run
from .turn.source import Source, TurnIO

# `journaling` is imported where it is used, so that a turn with no journal does not wait for it.
if TYPE_CHECKING:
    from ..code.analysis import Analysis
    from .journaling.recording import Recording

_GONE_ON = (Notice("gone_on", "gone_on"),)


@dataclass(frozen=True, eq=False, slots=True)
class Attempt:
    """One try at a turn: its record and, unless it is played already or a dry run, its run."""

    record: TurnRecord
    run: Run | None = None
    options: TurnOptions = field(default_factory=TurnOptions)
    recording: "Recording | None" = None
    replay_of: "Attempt | None" = None

    @property
    def last_sent(self) -> TurnRecord:
        """The record that tells what effects the turn may have had.

        That is its own, except for a replay that was never sent, where it is the original's.
        """
        return (
            self.record if self.record.state.sent or not self.replay_of else self.replay_of.record
        )

    def earlier_usage(self) -> list[dict[str, Any]]:
        """Return the usage of the failed tries before this one, as far as a journal knows it."""
        if not (self.recording and self.recording.entry.is_retry):
            return []
        from .journaling.playing import earlier_usage

        return earlier_usage(self.recording)

    def usage_before_deferring(self) -> dict[str, Any]:
        """Return the part of a resumed turn's usage that an earlier run has paid for."""
        if not (self.recording and self.recording.entry.resumes):
            return {}
        from .journaling.playing import usage_before_deferring

        return usage_before_deferring(self.recording)

    def require_ended(self, verb: str) -> None:
        """Raise UsageError unless the turn has ended. `verb` says what was to be done with it."""
        if not (state := self.record.state).ended:
            raise UsageError(f"A turn that is still {state.status} cannot be {verb}. Wait first.")


class Conversation:
    """One holder's way into a chat, which plans its turns.

    Planning sends nothing. A planned turn begins when its run is started.
    """

    def __init__(self, connection: Connection, chat_id: str | None = None) -> None:
        self.chat = SharedChat.join(connection, chat_id)
        connection.holders.add(self)

    @property
    def connection(self) -> Connection:
        return self.chat.connection

    def reconnect(self, connection: Connection) -> bool:
        """Switch to corrected settings. Return False, with no change, for another server."""
        if is_same_server := self.chat.reconnect(connection):
            connection.holders.add(self)
        return is_same_server

    def plan(self, request: Request, options: TurnOptions) -> Attempt:
        """Check a new turn, and return it either played from the journal or ready to run."""
        self.connection.learn_keys()
        check(self.connection.backend, request, options.policy)
        attempt = self.plan_without_a_run(request, options)
        return attempt if options.dry_run or attempt.record.state.ended else self.with_run(attempt)

    def plan_without_a_run(self, request: Request, options: TurnOptions) -> Attempt:
        """Plan a turn that has been checked. Unless it is played, it still needs `with_run`."""
        backend = self.connection.backend
        prompt = request.prompt
        schema_name = options.shape.name if options.shape else ""
        if not options.shape:
            if own_schema := backend.own_schema:
                options = replace(options, shape=own_schema)
        elif backend.takes_shape(options.shape.json_schema):
            request = replace(request, shape=options.shape.json_schema)
        else:
            prompt = options.shape.asking(prompt)
        typed = join_surrogates(prompt)
        if (prompt := masked(typed)) != request.prompt:
            request = replace(request, prompt=prompt)
        if prompt != typed:
            options = replace(options, notices=(*options.notices, Notice("masked", "key_masked")))
        if options.policy.defer and not (options.journaling and "deferral" in backend.features):
            raise UsageError(CANNOT_DEFER)
        recording = None
        is_gone_on_with = False
        if options.journaling:
            from .journaling import planning, playing

            recording = planning.plan_turn(options.journaling, self.chat, request, options, typed)
            is_gone_on_with = playing.is_gone_on_with(recording)
        notices = options.notices
        if recording:
            notices += recording.notices
        if is_gone_on_with:
            notices += _GONE_ON
        opened = Opened(
            recording.request if recording else request,
            backend.features,
            notices,
            options.magic_flags,
            journaled=bool(recording),
            schema=schema_name,
            is_gone_on_with=is_gone_on_with,
            read_only=tuple(sorted(options.policy.read_only)),
            has_no_effects=options.has_no_effects,
        )
        if options.dry_run:
            return Attempt(self._new_record(opened), None, options, recording)
        # A recorded turn needs no run, unless it has to wait for earlier turns of its chat or
        # its answer needs a repair.
        if recording and not self.chat.unfinished:
            played = playing.play(recording, self._new_record(opened))
            if played and takes_its_value(played, options.shape):
                self.connection.note_cards(played.state)
                return _named_on_the_page(Attempt(played, None, options, recording))
        return _named_on_the_page(Attempt(self._new_record(opened), None, options, recording))

    def plan_replay(self, attempt: Attempt) -> Attempt:
        """Plan to send a turn again under its idempotency key, to read the server's result.

        This is not the same as playing a turn from the journal, which sends nothing.
        """
        attempt.require_ended("replayed")
        backend = self.connection.backend
        if "keys" not in backend.features:
            raise UsageError(
                f"{backend.title} has no idempotency key, so no replay. Use the history."
            )
        first = attempt.replay_of or attempt
        state = first.record.state
        known = Original(
            state.sent, state.message_id, state.found_key, state.text, (*state.steps.rows,)
        )
        record = attempt.record
        opened = replace(_next_try(record, record.request), original=known)
        recording = _next_recording(attempt, record.request, record.state, is_replay=True)
        # No rule approves anything here: a server that ignored the key would repeat the effect.
        options = replace(attempt.options, policy=Policy(), throttle=None)
        source = partial(delivery.replay, self.chat)
        return replace(self._attempt(opened, options, recording, source), replay_of=first)

    def plan_retry(
        self, attempt: Attempt, forced: bool, throttle: Throttle | None = None
    ) -> Attempt:
        """Plan another try at a turn that has ended. For a deferred turn, that resumes it.

        Unless it is forced or deferred, the caller must have checked `effects.safe_to_retry`.
        With a batch's throttle, the attempt may still need `with_run`.
        """
        if not throttle:
            self.connection.learn_keys()
        state = attempt.last_sent.state
        request = replace(attempt.record.request, is_retry=True)
        if state.lacks_its_repair:
            return self._plan_repair_alone(attempt, throttle)
        if state.error and state.error.code == "key_reused":
            request = replace(request, chosen_key=None)  # the key stays with its own prompt
        # A chosen key that was never sent is kept, so that it still prevents a second turn.
        if state.sent or forced or not request.chosen_key:
            request = request.with_new_key()
        recording = _next_recording(attempt, request, attempt.record.state, is_replay=False)
        opened = _next_try(attempt.record, recording.request if recording else request)
        if state.status == "deferred":  # the resumed turn shows its earlier calls itself
            opened = replace(opened, earlier_effects={})
        options = replace((attempt.replay_of or attempt).options, throttle=throttle)
        planned = Attempt(self._new_record(opened), None, options, recording)
        return planned if throttle else self.with_run(planned)

    def _plan_repair_alone(self, attempt: Attempt, throttle: Throttle | None) -> Attempt:
        """Plan a retry that reuses the first answer, so that only its repair is paid for."""
        state = attempt.record.state

        async def first_answer(_: Request, io: TurnIO) -> Ended:
            io.emit(Sent())
            return Ended("completed", state.text, steps=(*state.steps.rows,), usage=state.usage)

        recording = None
        if attempt.recording:
            from .journaling.planning import plan_reading_again

            recording = plan_reading_again(attempt.recording)
        options = replace(attempt.options, throttle=throttle)
        return self._attempt(state.opened, options, recording, first_answer)

    def history(self, under: Journaling | None = None) -> list[Message]:
        """Return the chat's messages: the server's, or the journal's where none can be asked."""
        has_no_server = under and under.no_server and under.journal.has_real_server
        if under and self.chat.id and (has_no_server or offline.reason()):
            from .journaling.restoring import recorded_history

            if recorded := recorded_history(under.journal, self.chat.id):
                return recorded
        return loop.run(self.chat.history())

    def analysis(self) -> "Analysis | None":
        """Return the code that has run in the chat, if any can."""
        self.connection.restore(self.chat.id)
        return self.connection.backend.analysis(self.chat.id or "")

    def cancel(self, chat_id: str | None, message_id: MessageId | None) -> None:
        """Ask the server to stop a turn that no run of this process follows."""
        loop.run(self.chat.cancel(chat_id, message_id))

    def _new_record(self, opened: Opened) -> TurnRecord:
        # A journal may still move the turn to another chat, unless the user chose this one.
        chat_id = None if opened.journaled and not self.chat.pinned else self.chat.id
        return TurnRecord([opened, Placed(chat_id, self.connection.backend.is_sandbox)])

    def _attempt(
        self,
        opened: Opened,
        options: TurnOptions,
        recording: "Recording | None",
        source: Source,
    ) -> Attempt:
        return self.with_run(Attempt(self._new_record(opened), None, options, recording), source)

    def with_run(self, planned: Attempt, source: Source | None = None) -> Attempt:
        """Return the attempt with a run that has not started yet."""
        record, options, recording = planned.record, planned.options, planned.recording
        source = source or partial(delivery.live, self.chat, throttle=options.throttle)
        shape = options.shape
        review = Checking(shape, self._plan_repair, options.throttle) if shape else None
        run = Run(record, self.chat, source, options.policy, recording, review, options.tapes)
        run.is_a_row = bool(options.batch)
        return Attempt(record, run, options, recording)

    def _plan_repair(self, run: Run, prompt: str) -> Run:
        """Return the run that asks the agent to correct an answer that does not fit its schema.

        It has no rule that approves, and never a mode that lets the server act unasked.
        """
        first = run.request
        key = run.state.sought_key + REPAIR_MARK
        may_be_stored = first.chosen_key or run.state.opened.original
        request = Request(
            prompt, None, first.metadata, first.stream, key if may_be_stored else None, key
        )
        request = replace(request, shape=first.shape, is_repair=True)
        recording = None
        if run.recording:
            from .journaling.planning import plan_repair

            recording = plan_repair(run.recording, request)
            request = recording.request
        opened = Opened(request, run.state.opened.features, journaled=bool(recording))
        source = partial(delivery.live, self.chat)
        return Run(
            self._new_record(opened), self.chat, source, Policy(), recording, None, run.tapes
        )


def _named_on_the_page(attempt: Attempt) -> Attempt:
    """Let a magic's output name its turn, so that the page knows it after a restart."""
    recording = attempt.recording
    if recording and attempt.options.lane and (cell := recording.site.cell).cell:
        shown = {"turn": recording.entry_id, "server": attempt.options.lane}
        attempt.record.output_metadata["niu"] = shown | {"source": cell.source_then}
    return attempt


def _next_recording(
    attempt: Attempt, request: Request, state: TurnState, is_replay: bool
) -> "Recording | None":
    """Return the journal's plan for a retry or a replay, or None without a journal."""
    if not attempt.recording:
        return None
    from .journaling.planning import plan_next_try

    return plan_next_try(attempt.recording, request, state, is_replay)


def _next_try(record: TurnRecord, request: Request) -> Opened:
    """Return the opening event of another try, which lists the earlier try's effects."""
    opened = record.state.opened
    return replace(
        opened,
        request=request,
        notices=tuple(notice for notice in opened.notices if notice.topic == "shortened"),
        earlier_effects=effects.of_turn(record.state),
        original=None,
        is_gone_on_with=False,
    )

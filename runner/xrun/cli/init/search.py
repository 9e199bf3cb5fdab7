"""Changes a suite step by step, and tries each step, until the project configures and lists its tests."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from xrun.cli.init.proposal import NO_TESTS, Keys, Proposal
from xrun.cli.init.trial import FOREIGN, HOST, Outcome, Trials
from xrun.jobs.cures import FAILED_DOWNLOAD
from xrun.matrix.writing import flow_text
from xrun.phrases import plural, some_of

MOST_TRIALS = 24
"""How often one search may configure the project."""
SECONDS_TO_BUILD = 40
"""How long the last check may build and test. What is missing shows in the first steps, as a rule."""

_ABOUT_TESTS = re.compile(r"(?i)test|(^|[-_])checks?$")
_MAIN_TEST_SWITCH = re.compile(r"(?i)(^|^[a-z0-9]+[-_]|(build|able|with|no|skip)[-_])(unit[-_]?)?test(s|ing|suite)?$")
_SPECIAL_TESTS = re.compile(
    r"(?i)full|exhaust|long|slow|extra|supplement|gpu|cuda|fuzz|perf|bench|stress|integration|packag|python|install"
)
_MAY_BRING_TESTS = re.compile(r"(?i)dev(el|$|_)|maintainer|standalone|example|demo|program|tools|apps|_all$")
_TURNS_SOMETHING_OFF = re.compile(r"(?i)(^|[-_])(no|disable|skip|without)[-_]")
_CHOOSES_A_COPY = re.compile(r"(?i)system|external|installed|download|fetch|bundled|vendor|shipped")
_BENCHMARK = re.compile(r"(?i)(?<![a-z])(bench(mark)?s?|perf(ormance)?)(?![a-z])")


@dataclass(frozen=True)
class Change:
    keys: Keys
    """Lists add to the suite's own. Other values replace."""
    reason: str
    is_guess: bool = False

    def __str__(self) -> str:
        return ", ".join(f"{key}: {flow_text(value)}" for key, value in self.keys.items())


_WITH_NETWORK = Change({"network": True}, "The project downloads something that Debian does not have.")


@dataclass(frozen=True)
class Switch:
    """One of the project's own options that is either on or off."""

    name: str
    is_on: bool | None
    """None if the project computes the default."""
    on: str
    """The argument that turns it on."""
    off: str

    @property
    def enables(self) -> bool:
        """Whether the part of the project that it names is built when it is on, unlike with NO_TESTS."""
        return not _TURNS_SOMETHING_OFF.search(self.name)

    @property
    def is_for_ordinary_tests(self) -> bool:
        return bool(_MAIN_TEST_SWITCH.search(self.name)) and not _SPECIAL_TESTS.search(self.name)

    def set_to(self, is_on: bool, reason: str) -> Change:
        argument = self.on if is_on else self.off
        return Change({"options": [argument]}, f"{argument} {reason}")


@dataclass(frozen=True)
class State:
    keys: Keys
    outcome: Outcome
    changes: tuple[Change, ...] = ()

    def has_set(self, name: str) -> bool:
        return any(re.search(rf"-D?{re.escape(name)}(=|$)", word) for word in self.keys.get("options", ()))


class System(ABC):
    """What one build system can say about a project."""

    name: str
    listing_options: tuple[str, ...] = ()
    """Further options with which trials configure the project."""

    def __init__(self, trials: Trials, keys: Keys) -> None:
        self.trials, self.keys = trials, keys

    @abstractmethod
    def switches(self, outcome: Outcome) -> list[Switch]: ...

    def near_error(self, outcome: Outcome) -> list[Switch]:
        """The switches that may lead around the error, the most likely first."""
        words = set(re.findall(r"[a-z0-9]{3,}", outcome.error.lower())) - {"build", "enable", "with", "use"}
        return [each for each in self.switches(outcome) if words & set(re.split(r"[-_]", each.name.lower()))]

    def for_error(self, state: State) -> Iterable[Change]:
        """Further changes that may cure the error, such as a package in place of a download."""
        return ()

    def for_more_tests(self, state: State, target: str) -> Iterable[Change]:
        return ()

    def for_build(self, listed: State) -> Iterable[Change]:
        """The changes to try if the project configures for the foreign target, and then does not build."""
        return ()


def changed(keys: Keys, change: Change) -> Keys:
    added = {key: [*keys.get(key, ()), *value] for key, value in change.keys.items() if isinstance(value, list)}
    return keys | change.keys | {key: list(dict.fromkeys(value)) for key, value in added.items()}


def cure_of(outcome: Outcome) -> list[Change]:
    if not (cure := outcome.cure):
        return []
    reason = outcome.error.rpartition(". ")[2].partition(", so give")[0]
    return [Change({cure.key: cure.value}, f"{reason}, which the project needs.")]


def offered_value(name: str, message: str) -> str:
    """The first value that an error offers for a setting, as in "set PRECISION to single or double"."""
    rest = message.partition(name)[2]
    found = re.search(rf"{re.escape(name)}=<?['\"]?([\w.+-]*\w)", message)
    found = found or re.search(
        r"(?:\bto|\bof|\bbe|\bare|either|[:(])\W+(?!one\b|set\b)([\w.+-]+)['\"]?(?:,| or |\|)", rest
    )
    return found[1] if found else ""


@dataclass
class _Search:
    """A search in depth. A change is followed up only if the project then says something that it has not said yet."""

    attempt: Callable[[Keys], Outcome]
    ideas: Callable[[State], Iterable[Change]]
    is_good: Callable[[Outcome], bool]
    signature: Callable[[Outcome], object]
    say: Callable[[str], None]
    seen: list[object] = field(default_factory=list)
    trials: int = 0
    dead_end: State | None = None
    """The first state from which no change led on. The most likely changes have led to it."""

    def after(self, state: State, change: Change) -> State | None:
        if (keys := changed(state.keys, change)) == state.keys or self.trials >= MOST_TRIALS:
            return None
        self.trials += 1
        self.say(f"Trying {change}")
        return self.onward(State(keys, self.attempt(keys), (*state.changes, change)))

    def onward(self, state: State) -> State | None:
        if self.is_good(state.outcome):
            return state
        if (signature := self.signature(state.outcome)) in self.seen:
            return None
        self.seen.append(signature)
        found = next(filter(None, (self.after(state, change) for change in self.ideas(state))), None)
        self.dead_end = self.dead_end or (None if found else state)
        return found


class Explorer:
    def __init__(self, system: System) -> None:
        self._system, self._trials = system, system.trials

    def propose(self) -> Proposal:
        system = self._system
        self._trials.say(f"Configuring with {system.name}")
        first = State(system.keys, self._list(system.keys, HOST))
        summary = f"This is {'an' if system.name[0] in 'AEIOU' else 'a'} {system.name} project."
        search = self._search(HOST)
        if not (state := search.onward(first)):
            end = search.dead_end if search.dead_end and search.dead_end.outcome.error else first
            problem = f"the project does not configure yet: {end.outcome.error}" if end.outcome.error else NO_TESTS
            reasons = [change.reason for change in end.changes]
            return Proposal(summary=summary, keys=end.keys, reasons=reasons, guesses=[problem])
        state = self._without_benchmarks(self._with_more_tests(state, HOST))
        self._trials.say(f"Configuring for {FOREIGN}")
        foreign = replace(state, outcome=self._list(state.keys, FOREIGN))
        foreign = self._search(FOREIGN).onward(foreign) or foreign
        if len(foreign.outcome.tests) < len(state.outcome.tests):
            foreign = self._with_more_tests(foreign, FOREIGN)
        proposal = Proposal(summary=f"{summary} Each of its tests will be a case.", keys=foreign.keys)
        self._count(proposal, state.outcome)
        return checked(self._trials, proposal, foreign.changes, system.for_build(foreign))

    def _list(self, keys: Keys, target: str) -> Outcome:
        return self._trials.list(changed(keys, Change({"options": list(self._system.listing_options)}, "")), target)

    def _search(self, target: str) -> _Search:
        def signature(outcome: Outcome) -> object:
            if FAILED_DOWNLOAD.search(outcome.error):  # its place names what was wanted, and the rest varies
                return outcome.error.partition(": ")[0], re.findall(r"https?://\S+", outcome.error)
            return outcome.error or {each.name for each in self._system.switches(outcome)}

        return _Search(
            attempt=lambda keys: self._list(keys, target),
            ideas=lambda state: self._for_error(state) if state.outcome.error else self._for_tests(state, target),
            is_good=lambda outcome: bool(outcome.tests) and not outcome.error,
            signature=signature,
            say=self._trials.say,
        )

    def _for_error(self, state: State) -> Iterator[Change]:
        """What keeps all of the project comes first, and what leaves a part of it out comes last."""
        near = [each for each in self._system.near_error(state.outcome) if not state.has_set(each.name)]
        near = [each for each in near if not each.is_for_ordinary_tests][:5]
        may_go = [each for each in near if each.is_on in (each.enables, None)]
        yield from cure_of(state.outcome)
        for each in (each for each in near if _CHOOSES_A_COPY.search(each.name)):
            yield each.set_to(not each.is_on, "chooses the copy of a library that can be had without a download.")
        yield from self._system.for_error(state)
        for each in (each for each in may_go if _BENCHMARK.search(each.name)):
            yield each.set_to(not each.enables, "leaves out the benchmarks, which need more than the tests.")
        if is_download := FAILED_DOWNLOAD.search(state.outcome.error):
            yield _WITH_NETWORK
        problem = "whose download failed." if is_download else f"that stopped with: {state.outcome.error}"
        yield from (each.set_to(not each.enables, f"leaves out the part of the project {problem}") for each in may_go)

    def _off(self, state: State) -> list[Switch]:
        """The switches whose part of the project may be left out at present. Those for ordinary tests come first."""
        switches = (each for each in self._system.switches(state.outcome) if each.is_on is not each.enables)
        unset = (each for each in switches if not state.has_set(each.name))
        return sorted(unset, key=lambda each: (not each.is_for_ordinary_tests, bool(_SPECIAL_TESTS.search(each.name))))

    def _for_tests(self, state: State, target: str) -> Iterator[Change]:
        switches = self._off(state)
        yield from (
            each.set_to(each.enables, "brings the tests.") for each in switches if _ABOUT_TESTS.search(each.name)
        )
        yield from self._system.for_more_tests(state, target)
        if FAILED_DOWNLOAD.search(state.outcome.log):
            yield _WITH_NETWORK
        parts = (each for each in switches if _MAY_BRING_TESTS.search(each.name))
        yield from (each.set_to(each.enables, "brings the tests.") for each in parts)

    def _with_more_tests(self, state: State, target: str) -> State:
        ordinary = [each for each in self._off(state) if each.is_for_ordinary_tests]
        ideas = [each.set_to(each.enables, "brings more tests.") for each in ordinary if target == HOST]
        for change in [*ideas, *self._system.for_more_tests(state, target)]:
            search = self._search(target)
            if (found := search.after(state, change)) and len(found.outcome.tests) > len(state.outcome.tests):
                state = found
            elif search.dead_end and (error := search.dead_end.outcome.error) and change in ideas:
                doubt = Change({}, f"the tests are complete without {change}, which stops with: {error}", is_guess=True)
                state = replace(state, changes=(*state.changes, doubt))
        return state

    def _without_benchmarks(self, state: State) -> State:
        """Turn off what only builds benchmarks, provided that no other test goes with it."""
        real = state.outcome.tests.keys() - _benchmarks(state.outcome)
        for each in self._system.switches(state.outcome):
            if real and _BENCHMARK.search(each.name) and each.is_on is each.enables and not state.has_set(each.name):
                search = replace(self._search(HOST), ideas=lambda _: ())
                found = search.after(state, each.set_to(not each.enables, "leaves out the benchmarks."))
                state = found if found and real <= found.outcome.tests.keys() else state
        return state

    def _count(self, proposal: Proposal, outcome: Outcome) -> None:
        names = list(outcome.tests)
        if (benchmarks := _benchmarks(outcome)) and len(benchmarks) < len(names):
            proposal.keys |= {"tests": f"^(?!({'|'.join(map(re.escape, benchmarks))})$)"}
            proposal.guesses.append(f"`tests` leaves out what is named as a benchmark: {some_of(benchmarks)}.")
            names = [name for name in names if name not in benchmarks]
        proposal.tests = len(names)
        if programs := sum("_NOT_BUILT" in name for name in names):
            others = f"{plural(len(names) - programs, 'test')}, and " if programs < len(names) else ""
            proposal.outlook = f"Found {others}{plural(programs, 'program')} whose tests are listed once built."


def _benchmarks(outcome: Outcome) -> list[str]:
    named = (name for name, words in outcome.tests.items() if any(map(_BENCHMARK.search, (name, *words))))
    return [name for name in named if "_NOT_BUILT" not in name]


def checked(
    trials: Trials, proposal: Proposal, changes: Iterable[Change] = (), ideas: Iterable[Change] = ()
) -> Proposal:
    """Start to build and test the suite for the foreign target, and add what turns out to be missing."""
    trials.say(f"Building and testing for {FOREIGN}, for {SECONDS_TO_BUILD} s at most")
    state = State(proposal.keys, trials.run(proposal.keys, FOREIGN, SECONDS_TO_BUILD), tuple(changes))
    ideas = iter(ideas)
    for _ in range(MOST_TRIALS):
        change = next(iter(cure_of(state.outcome)), None) or (next(ideas, None) if state.outcome.error else None)
        if not change or (keys := changed(state.keys, change)) == state.keys:
            break
        trials.say(f"Trying {change}")
        outcome = trials.run(keys, FOREIGN, SECONDS_TO_BUILD)
        # A cure is right even if another error follows it.
        if state.outcome.cure or outcome.cure or not outcome.error:
            state = State(keys, outcome, (*state.changes, change))
    proposal.keys, proposal.steps = state.keys, state.outcome.steps
    proposal.reasons += [each.reason for each in state.changes if not each.is_guess]
    proposal.guesses += [each.reason for each in state.changes if each.is_guess]
    if state.outcome.error:
        proposal.guesses.append(f"the matrix is right, although a trial on {FOREIGN} met this: {state.outcome.error}")
    return proposal

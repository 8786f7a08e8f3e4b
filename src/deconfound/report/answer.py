"""The report's opening: what the study found, in plain words, and what to do next."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deconfound.evaluation.metrics import direction
from deconfound.evaluation.references import TF_IDF
from deconfound.evaluation.selection import ACCURACY_SHARE
from deconfound.evaluation.significance import LEVEL
from deconfound.report.about_erm import about_erm
from deconfound.report.design import MOST_NAMED, UNDEFINED_REMEDY, WORTHWHILE, named, unequal_tuning
from deconfound.report.settings import Setting
from deconfound.report.table import Table, between, number, p_value
from deconfound.results.recommendation import choice_in, main_setting

_BARS = {
    "diverged": "it diverged on some split",
    "collapsed": "it has lost most or all of its accuracy",
    "inaccurate": f"it has under {ACCURACY_SHARE} of the highest balanced accuracy",
}
_TRY_OTHERS = "Try other methods, more training rows or a larger model."


@dataclass(frozen=True)
class Headline:
    """What a command prints at its end."""

    findings: list[tuple[list[str], Table]]  # each table, after the paragraphs on it
    plain: Sequence[str] = ()  # the first screen of a study's report
    extra_tests: Sequence[Table] = ()

    @property
    def answers(self) -> list[str]:
        return [paragraph for paragraphs, _ in self.findings for paragraph in paragraphs]

    @property
    def tables(self) -> list[Table]:
        return [table for _, table in self.findings]


def answer(setting: Setting) -> str:
    """The paragraph on one `setting`."""
    return " ".join([*about_erm(setting), *_verdict(setting)])


def _by_gain(setting: Setting) -> list[str]:
    """The rivals, the highest first."""
    gains = setting.ruling.gains
    defined = (name for name in setting.ruling.rivals if not math.isnan(gains[name].mean))
    return sorted(defined, key=lambda name: -gains[name].mean)


def _verdict(setting: Setting) -> Iterator[str]:
    ruling = setting.ruling
    label = setting.study.label(ruling.metric)
    if ruling.obstacle == "undefined":
        yield f"There is no verdict, since {label} is undefined: {ruling.reason}. {UNDEFINED_REMEDY}"
    elif not ruling.rivals:
        yield "To compare remedies with it, add them under `methods`."
    elif ruling.obstacle == "erm_diverged":
        yield "With no sound baseline there is no verdict. Lower `training.learning_rate`, or set `training.clip_norm`."
    elif ruling.obstacle == "too_few_seeds":
        yield from _too_few_seeds(setting, label)
    elif not any(setting.figure(name, ruling.metric).mean for name in setting.study.methods_of()):
        yield f"No method is shown to beat ERM: all score 0 on {label}, so it cannot tell them apart."
        yield "If a few rows in a rare cell are the cause, join rare values with `data.pool`, or set `verdict.metric`."
    else:
        yield from _winner(setting, ruling.leader) if ruling.leader else _no_winner(setting, label)
        yield from _the_rest(setting)
        yield from _doubts(setting)
        yield from _after_a_win(setting, ruling.leader) if ruling.leader else _to_settle(setting, label)


def _too_few_seeds(setting: Setting, label: str) -> Iterator[str]:
    ruling = setting.ruling
    defined = int(setting.figure("erm", ruling.metric).seeds)
    yield f"There are too few seeds ({defined}{' that define it' if defined < setting.seeds else ''}) for a verdict."
    sound = (name for name in _by_gain(setting) if ruling.barred.get(name) not in ("collapsed", "diverged"))
    if gains := [f"{number(ruling.gains[name].mean, '+')} for {setting.marked(name)}" for name in sound]:
        change = "gains over" if direction(ruling.metric) > 0 else "improvements on"
        yield f"The observed {change} ERM in {label} are {named(gains)}; any may be chance."
    yield "List five or more under `seeds` and run again: finished fits are reused."


def _winner(setting: Setting, method: str) -> Iterator[str]:
    ruling = setting.ruling
    gain = ruling.gains[method]
    p = p_value(ruling.p_holm[method])
    own, erm = (number(setting.figure(name, ruling.metric).mean) for name in (method, "erm"))
    corrected = f" after Holm's correction for {len(ruling.rivals)} rivals" if len(ruling.rivals) > 1 else ""
    yield (
        f"{method} beats ERM on {setting.study.label(ruling.metric)}, with {own} against {erm}: a gain of "
        f"{number(gain.mean)} (95% interval {between(gain.low, gain.high)} over {setting.seeds} seeds and the test "
        f"units; p {p if p[0] == '<' else '= ' + p}{corrected})."
    )
    if ruling.at_chance(method):
        yield f"But it is still at chance ({number(ruling.chance)}), so no remedy here works."
        return
    if _may_be_guessing(setting, method):
        yield f"But its own interval reaches chance ({number(ruling.chance)}), so it is not shown to work."
    able = [name for name in ruling.rivals if name not in ruling.barred]
    if ruling.peers:
        among = "" if _by_gain(setting)[0] == method else " of those that do"
        peers = named([name for name in _by_gain(setting) if name in ruling.peers] or ruling.peers, len(ruling.rivals))
        yield f"It has the highest mean{among}, but cannot be told from {peers}."
    elif len(able) > 1:
        yield f"It also beats each other rival{'' if able == ruling.rivals else ' that can win'}, so it is the best."
    if not math.isnan((share := setting.won_back(method)).mean):
        interval = f"95% interval {share.low:z.0%} to {share.high:z.0%}"
        yield f"It wins back {share.mean:z.0%} of what confounding costs ({interval})."
    if not setting.study.alphas:
        yield f"Its accuracy differs from ERM's by {number(setting.figure(method, 'accuracy').difference, '+')}."


def _may_be_guessing(setting: Setting, method: str) -> bool:
    return method in setting.ruling.over_chance and not setting.ruling.over_chance[method].low > 0


def _no_winner(setting: Setting, label: str) -> Iterator[str]:
    ruling = setting.ruling
    yield f"No method is shown to beat ERM on {label}."
    if (method := ruling.front_runner()) and not math.isnan((gain := ruling.gains[method]).low):
        yield (
            f"{method} leads, with a gain of {number(gain.mean)} (95% interval {between(gain.low, gain.high)}), "
            "but that is too close to call."
        )


def _the_rest(setting: Setting) -> Iterator[str]:
    ruling = setting.ruling
    ranked = [name for name in _by_gain(setting) if name != ruling.leader]
    ahead = [
        name for name in ranked if name in ruling.barred and ruling.p_holm[name] < LEVEL and ruling.gains[name].mean > 0
    ]
    if better := [name for name in ranked if ruling.findings[name] == "better"]:
        yield f"{named(better)} also {'beats' if len(better) == 1 else 'beat'} ERM."
    unclear = [name for name in ranked if ruling.findings[name] == "unclear" and name not in ruling.barred]
    if ruling.leader and unclear:
        yield f"For {named(unclear)} it is too close to call."
    if worse := [name for name in ranked if ruling.findings[name] == "worse"]:
        yield f"{named(worse)} {'is' if len(worse) == 1 else 'are'} worse than ERM."
    hopeless = not ruling.leader and all(map(ruling.at_chance, ahead))
    for name in ahead[:MOST_NAMED]:
        if ruling.at_chance(name):
            ending = ": no remedy here works" if hopeless else ""
            yield f"{name} scores above ERM, but is still at chance ({number(ruling.chance)}){ending}."
        else:
            yield f"{name} does better than ERM on this figure, but cannot win: {_BARS[ruling.barred[name]]}."


def _doubts(setting: Setting) -> Iterator[str]:
    """What else may explain a finding, and whether a far simpler model does as well."""
    ruling = setting.ruling
    for one in unequal_tuning(setting.study.spec):
        explained = "worse" if one.favours_erm else "better"
        if found := [name for name in one.methods if ruling.findings[name] == explained]:
            yield f"But {one._replace(methods=found)}, which alone may explain the difference."
    if direction(ruling.metric) > 0 and setting.has(TF_IDF, ruling.metric):
        simple = setting.figure(TF_IDF, ruling.metric).mean
        if not any(setting.figure(name, ruling.metric).mean >= simple for name in setting.study.methods_of()):
            yield f"TF-IDF with a logistic regression scores {number(simple)}, above every method here."


def _after_a_win(setting: Setting, method: str) -> Iterator[str]:
    if setting.ruling.at_chance(method):
        yield _TRY_OTHERS
    elif _may_be_guessing(setting, method):
        yield "Add seeds to settle that."
    else:
        yield "To use it, run `deconfound train`" + ("; to rank them, add seeds." if setting.ruling.peers else ".")


def _to_settle(setting: Setting, label: str) -> Iterator[str]:
    ruling = setting.ruling
    highs = [ruling.gains[name].high for name in _by_gain(setting) if name not in ruling.barred]
    most = max((high for high in highs if not math.isnan(high)), default=0)
    if needed := ruling.seeds():
        yield f"To show a gain of that size four times in five, run about {max(needed, setting.seeds + 1)} seeds."
    elif most < WORTHWHILE:
        yield f"No rival that can win gains as much as {WORTHWHILE}. {_TRY_OTHERS}"
    elif ruling.front_runner():
        yield "No number of seeds would show a gain of that size on these test units: it takes more rows."
    else:
        yield f"The intervals still allow a gain of {number(most)}, which more seeds would narrow."
    if setting.key == main_setting(setting.study):
        method, _ = choice_in(setting.compared, label)
        yield "Meanwhile, ship ERM, the simplest." if method == "erm" else f"Meanwhile, {method} is the best bet."

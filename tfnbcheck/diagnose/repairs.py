"""Adds to a finding what the trials have shown, and what has changed since the framework last worked."""

from __future__ import annotations

from dataclasses import replace

from ..frameworks.choice import active
from ..frameworks.tensorflow.names import NAME
from ..model.facts import Facts
from ..model.findings import Finding
from ..model.fixes import Fix
from ..model.repairs import CRASH, IMPORT, LOOK_UP, Need, Repair, Reproduction
from ..rules.catalog import BY_ID
from ..rules.conflicts import DECLARED, PACKAGE_CONFLICT, declared_faults
from ..rules.models import MODEL_TOO_NEW

SEARCH = Fix("search", "Search for a cure in a temporary folder", consent="install", searches=True)
SHOWN = 5  # differences that a card names


def _since_it_worked(facts: Facts) -> str:
    if facts.last_good is None:
        return ""
    # Of the packages, only those that bear on the framework. `changes` lists them all.
    differences = facts.last_good.differences(facts.setup)
    related = [str(one) for one in differences if one.kind != "package" or one.name in facts.packages or not one.new]
    if len(related) > SHOWN:
        related[SHOWN:] = [f"and {len(related) - SHOWN} more, which `%tfcheck changes` lists"]
    return f"It last worked on {facts.last_good.day}. Since then: {'; '.join(related)}." if related else ""


def _what_is_lacking(need: Need, package: str) -> str:
    asker = need.asker.partition(".")[0] or package
    if need.at_least:
        return "This model needs the Keras that saved it, {}.{} or later".format(*need.at_least)
    if need.positional is not None:
        return f"`{need.name.rpartition('.')[2]}` does not take the arguments that {asker} gives it"
    if need.name.startswith(f"{asker}.") and not need.asker:
        return f"This release of {asker} has no `{need.name.partition('.')[2]}`"
    return f"`{need.name}` is needed by {asker}, and is not there"


def _what_fails(reproduction: Reproduction, facts: Facts) -> tuple[str, str]:
    error = reproduction.error
    if error.step == IMPORT:
        title = f"{error.module} cannot be imported with the packages that are installed"
    elif error.step == LOOK_UP and (need := reproduction.failure.need):
        title = _what_is_lacking(need, reproduction.failure.imports[-1])
    else:
        title = (
            f"{facts.release_name} cannot {active().repairs.activity(error.step)} with the packages that are installed"
        )
    where = " and ".join(f"{package.name} {package.version}" for package in reproduction.suspects[:2])
    ending = "kills a test process" if error.error == CRASH else "fails in a test"
    sentences = [f"It {ending} that has none of your code.", f"The error involves {where}." if where else ""]
    return title, " ".join(filter(None, [*sentences, declared_faults(facts, facts.conflicts)]))


def with_repair(finding: Finding, repair: Repair, facts: Facts) -> Finding:
    rule = BY_ID[finding.id]
    if repair.works and finding.id in DECLARED and finding.quiet and finding.seen_at is None:
        work = "trains a model" if facts.framework == NAME else "works"
        detail = f"{finding.detail} In a test process, {facts.framework} {work} with them."
        return replace(finding, severity="harmless", detail=detail, fixes=())
    if finding.severity != "broken" or finding.quiet or not (rule.searchable or finding.blocks):
        return finding
    title, detail, fixes = finding.title, finding.detail, finding.fixes
    if finding.id in (PACKAGE_CONFLICT, MODEL_TOO_NEW) and repair.reproduction:
        title, detail = _what_fails(repair.reproduction, facts)
        finding = replace(finding, evidence=finding.evidence[-1:])  # the others are of earlier failures
    elif rule.searchable and finding.id != PACKAGE_CONFLICT and finding.automatic is None:
        detail = f"{detail} {declared_faults(facts, facts.conflicts)}".strip()  # they may be why
    can_search = rule.searchable and rule.can_be_repeated(facts)
    if rule.searchable and (cure := repair.search and repair.search.cure):
        fixes = (replace(cure, late=facts.has_passed(cure.deadline)), *finding.manual)
    elif can_search and finding.automatic is None and (facts.install or facts.damage):
        fixes = (SEARCH, *fixes)
    return replace(finding, title=title, detail=f"{detail}\n{_since_it_worked(facts)}".strip(), fixes=fixes)

"""A study's report: its verdict and findings, above the tables."""

from collections.abc import Iterator
from pathlib import Path

from fedids.files import write_atomically
from fedids.reports import parts
from fedids.reports.document import Document, Section
from fedids.reports.files import markdown, write_document
from fedids.research.studies.reporting.columns import slug
from fedids.research.studies.reporting.findings import findings, many_twins, unlike_classes, verdict
from fedids.research.studies.reporting.group_tables import group_parts
from fedids.research.studies.reporting.transfer_tables import transfer_parts
from fedids.research.studies.reporting.unseen_tables import unseen_parts
from fedids.research.studies.reporting.variant_tables import search_parts, variant_parts
from fedids.research.studies.result import StudyResult
from fedids.wording import counted, grouped, listed


def write_study_report(folder: Path, result: StudyResult) -> None:
    """The report, and `summary.md` with its verdict and main tables."""
    document = study_document(result)
    write_document(document, folder)
    write_atomically(folder / "summary.md", markdown(document))


def study_document(result: StudyResult) -> Document:
    sections = [
        Section("Variants", list(variant_parts(result["variants"]))),
        Section("Across data sets", list(transfer_parts(result["transfers"], result["transfer_contests"]))),
    ]
    for number, unseen in enumerate(result["unseen"], 1):
        sections.append(Section(unseen["name"], list(unseen_parts(f"unseen-{number}", unseen, result["detector"]))))
    for number, group in enumerate(result["groups"], 1):
        sections.append(Section(group["name"], list(group_parts(f"{number}-{slug(group['name'])}", group, result))))
    sections.append(Section("Searches", list(search_parts(result))))
    sections.append(Section("Data", list(parts.audits(result["data"]))))
    if result["full_form"]:
        sections.append(Section("What --full changes", [f"{result['full_form']}."]))

    title = f"fedids study: {result['title']}. Seeds: {listed(list(map(str, result['seeds'])), 10)}"
    cautions = list(_cautions(result))
    return Document(title, verdict(result), list(findings(result)), sections, cautions, about=result["about"])


def _cautions(result: StudyResult) -> Iterator[str]:
    if result["full_form"]:
        yield "This is the study's cut form, not the one that --full runs."
    if result["forced"]:
        yield f"Set on every variant, in place of the file's values: {result['forced']}."
    if failures := result["failures"]:
        yield f"{counted(len(failures), 'cell')} failed, so the figures rest on fewer runs. {listed(failures, 3)}"
    for group in result["groups"]:
        yield from unlike_classes(group)
        yield from many_twins(group)
    yield from grouped({f"“{variant['label']}”": variant["remarks"] for variant in result["variants"]})
    yield from parts.data_cautions(result["data"])

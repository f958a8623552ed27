"""A study's report: its verdict and findings, above the tables."""

from pathlib import Path

from fedids.files import write_atomically
from fedids.reports import parts
from fedids.reports.document import Document, Section
from fedids.reports.files import markdown, write_document
from fedids.research.studies.reporting.cautions import cautions
from fedids.research.studies.reporting.columns import slug
from fedids.research.studies.reporting.findings import findings, verdict
from fedids.research.studies.reporting.group_tables import group_parts
from fedids.research.studies.reporting.transfer_tables import transfer_parts
from fedids.research.studies.reporting.unseen_tables import unseen_parts
from fedids.research.studies.reporting.variant_tables import search_parts, variant_parts
from fedids.research.studies.result import StudyResult
from fedids.wording import listed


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
    warnings = list(cautions(result))
    return Document(title, verdict(result), list(findings(result)), sections, warnings, about=result["about"])

"""Tables, answers and rules files in; labels out. Both commands read and write through here."""

from warm_snorkel.files.answers.file import AnswersFile
from warm_snorkel.files.answers.merging import Answers
from warm_snorkel.files.outputs import check_table_format, write_labels, write_table
from warm_snorkel.files.rules_file import RulesFile, load_rules
from warm_snorkel.files.tables import read_table

__all__ = [
    "Answers",
    "AnswersFile",
    "RulesFile",
    "check_table_format",
    "load_rules",
    "read_table",
    "write_labels",
    "write_table",
]

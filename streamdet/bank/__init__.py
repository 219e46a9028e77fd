"""What a bank holds, its file, and the migration of older files."""

from streamdet.bank.bank import Bank
from streamdet.bank.group import MAX_WINDOW, Group, Partition
from streamdet.bank.settings import Decision, Gate, Screening, Search

__all__ = ["MAX_WINDOW", "Bank", "Decision", "Gate", "Group", "Partition", "Screening", "Search"]

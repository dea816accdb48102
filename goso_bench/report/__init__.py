"""Pages that show a result or a split."""

from goso_bench.report.inventory import Inventory, inspect_split
from goso_bench.report.method_page import write_report
from goso_bench.report.split_page import write_split_page

__all__ = ["Inventory", "inspect_split", "write_report", "write_split_page"]

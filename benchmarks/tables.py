"""Print results as the Markdown tables of docs/performance.md."""


def print_table(rows: list[dict[str, str]]) -> None:
    """Each row holds its cells by their columns' titles."""
    titles = list(dict.fromkeys(title for row in rows for title in row))
    if not titles:
        return
    lines = [titles, ["---"] * len(titles)]
    lines += [[row.get(title, "not run") for title in titles] for row in rows]
    print("".join(f"| {' | '.join(cells)} |\n" for cells in lines), flush=True)

"""Fails if files of flexnet import each other in a circle, be it lazily or only for their types."""

import graphlib

import grimp


def main() -> None:
    graph = grimp.build_graph("flexnet", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        raise SystemExit(f"A circle of imports: {' -> '.join(reversed(error.args[1]))}") from None
    print("No files import each other in a circle.")


if __name__ == "__main__":
    main()

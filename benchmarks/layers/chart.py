"""The chart of speed-ups in the docs."""

from matplotlib.figure import Figure

COLOURS = {"RNN": "#9ecae1", "GRU": "#4292c6", "LSTM": "#08306b"}


def draw(rows, titles, path):
    """`rows` are (shape, cell, one ratio for each title)."""
    shapes = list(dict.fromkeys(shape for shape, _, _ in rows))
    figure = Figure(figsize=(11, 5.2), layout="constrained")
    for panel, (axes, title) in enumerate(zip(figure.subplots(1, len(titles), sharey=True), titles, strict=True)):
        for index, (kind, colour) in enumerate(COLOURS.items()):
            ratios = [each[panel] for _, cell, each in rows if cell == kind]
            places = [row + 0.28 * (index - 1) for row in range(len(shapes))]
            axes.barh(places, [ratio - 1 for ratio in ratios], 0.26, left=1, color=colour, label=kind)
            for place, ratio in zip(places, ratios, strict=True):
                axes.text(max(ratio, 1) * 1.05, place, f"{ratio:.1f}×", va="center", fontsize=8)
        axes.set(xscale="log", xlim=(0.5, 200), ylim=(len(shapes) - 0.4, -0.6), title=title, xlabel="times as fast")
        axes.set_xticks([1, 2, 4, 10, 30, 100], ["1", "2", "4", "10", "30", "100"])
        axes.set_yticks(range(len(shapes)), shapes)
        axes.minorticks_off()
        axes.axvline(1, color="black", linewidth=0.8)
        axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)

"""The PSyCo paper's Fig. 6, and 32 folded atoms against 512 unfolded. It trains about forty models."""

from matplotlib.figure import Figure

from bench.dictionaries import FULL_POOL, NOTE, set14_psnr, trained
from bench.report import heading, save_figure, table, verdict
from psyco_numba.fold.symmetry import AXES

FOLDS = {
    "no symmetry": (),
    "antipodal": ("sign",),
    "reflection": ("horizontal",),
    "transpose": ("transpose",),
    "dihedral": ("horizontal", "vertical", "transpose"),
    "all": AXES,
}
ATOMS = (16, 64, 256, 1024)
SWEEPS = {"neighbourhood": (500, 2000, 8000, 32_000), "regularisation": (0.02, 0.2, 0.5, 1.0)}


def main() -> None:
    heading("The PSyCo paper's Fig. 6", f"PSNR in dB on Set14 at x2. {NOTE}")
    by_fold = {
        name: [set14_psnr(trained(atoms, symmetries=axes)) for atoms in ATOMS] for name, axes in FOLDS.items()
    }
    panels = [("atoms", ATOMS, by_fold)]
    for key, values in SWEEPS.items():
        curves = {
            f"{n} atoms": [set14_psnr(trained(n, **{key: value})) for value in values] for n in (32, 256)
        }
        panels.append((key, values, curves))
    figure = Figure((12, 3.8), layout="constrained")
    for axes, (key, values, curves) in zip(figure.subplots(1, 3), panels, strict=True):
        table(
            [key.capitalize(), *map(str, values)],
            ([n, *(f"{y:.2f}" for y in ys)] for n, ys in curves.items()),
        )
        for name, scores in curves.items():
            axes.semilogx(values, scores, "o-", label=name)
        axes.set(xlabel=key, ylabel="PSNR (dB), Set14 x2")
        axes.set_xticks(values, map(str, values))
        axes.minorticks_off()
        axes.legend()
    save_figure(figure, "ablation.png")

    folded, unfolded = set14_psnr(trained(32, FULL_POOL)), set14_psnr(trained(512, FULL_POOL, symmetries=()))
    print(
        f"With the full pool, 32 folded atoms score {folded:.3f} dB and 512 unfolded ones {unfolded:.3f} dB: "
        f"{folded - unfolded:+.3f} dB ({verdict(folded >= unfolded)}).\n"
    )


if __name__ == "__main__":
    main()

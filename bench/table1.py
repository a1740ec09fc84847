"""The PSyCo paper's Table 1, measured, beside the published figures."""

import psyco_numba as psyco
from bench.dictionaries import set14_psnr
from bench.images import test_set
from bench.report import heading, milliseconds, table, verdict
from bench.timing import THREADS

MODELS = ("bicubic", "psyco-32", "psyco-1024")
PSNR_SLACK, IFC_SLACK, PRUNING_SLACK = 0.03, 0.05, 0.02

# PSNR and IFC of each of MODELS (Pérez-Pellitero, Salvador, Ruiz-Hidalgo and Rosenhahn, CVPR 2016).
PAPER = {
    ("Set5", 2): ((33.66, 6.083), (36.57, 8.504), (36.88, 8.642)),
    ("Set5", 3): ((30.39, 3.580), (32.63, 4.961), (32.93, 5.083)),
    ("Set5", 4): ((28.42, 2.329), (30.32, 3.275), (30.62, 3.379)),
    ("Set14", 2): ((30.23, 6.105), (32.32, 8.173), (32.55, 8.280)),
    ("Set14", 3): ((27.54, 3.473), (29.13, 4.557), (29.36, 4.660)),
    ("Set14", 4): ((26.00, 2.237), (27.30, 2.981), (27.57, 3.055)),
    ("Kodak", 2): ((30.85, 5.711), (32.65, 7.419), (32.89, 7.481)),
    ("Kodak", 3): ((28.43, 3.214), (29.57, 4.071), (29.74, 4.136)),
    ("Kodak", 4): ((27.23, 2.026), (28.07, 2.603), (28.28, 2.663)),
    ("Urban100", 2): ((26.87, 6.245), (29.27, 8.445), (29.64, 8.589)),
    ("Urban100", 3): ((24.46, 3.620), (26.04, 4.867), (26.36, 5.031)),
    ("Urban100", 4): ((23.14, 2.361), (24.35, 3.217), (24.62, 3.351)),
}


def pruning_loss(model: psyco.Model) -> float:
    arrays = {key: array for key, array in model.arrays.items() if key not in ("cells", "shortlists")}
    return set14_psnr(psyco.Model("exhaustive", model.family, model.scale, arrays, {})) - set14_psnr(model)


def main() -> None:
    heading(
        "The PSyCo paper's Table 1",
        f"PSNR in dB and IFC, with the paper's in brackets, and the mean time on {THREADS} threads.",
    )
    rows, margins, ifc_gaps = [], [], []
    for (name, scale), published in PAPER.items():
        row = [name, f"x{scale}"]
        for model, (psnr, ifc) in zip(MODELS, published, strict=True):
            ours = psyco.evaluate(test_set(name).values(), scale, model=model, threads=THREADS)
            row += [
                f"{ours.psnr:.2f} ({psnr:.2f})",
                f"{ours.ifc:.3f} ({ifc:.3f})",
                milliseconds(ours.seconds),
            ]
            if model == "bicubic":
                ifc_gaps.append(abs(ours.ifc - ifc))
            else:
                margins.append(ours.psnr - psnr)
        rows.append(row)
    table(["Set", "Scale", *(column for model in MODELS for column in (f"`{model}`", "IFC", "Time"))], rows)
    close = sum(margin >= -PSNR_SLACK for margin in margins)
    print(
        f"{close} of {len(margins)} PSyCo cells are no more than {PSNR_SLACK} dB below the paper "
        f"({verdict(close == len(margins))}); they differ by {min(margins):+.3f} to {max(margins):+.3f} dB. "
        f"Bicubic's IFC is within {max(ifc_gaps):.3f} ({verdict(max(ifc_gaps) <= IFC_SLACK)}).\n"
    )
    losses = [pruning_loss(psyco.load_model("psyco-1024", scale)) for scale in (2, 3, 4)]
    print(
        f"On Set14 at x2, x3 and x4, a full search would add {', '.join(f'{x:+.3f}' for x in losses)} dB "
        f"to `psyco-1024` (at most {PRUNING_SLACK}, {verdict(max(losses) <= PRUNING_SLACK)}).\n"
    )


if __name__ == "__main__":
    main()

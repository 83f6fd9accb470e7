"""The settings and figures that the paper prints."""

from typing import NamedTuple

RADIUS = 0  # In place of k: the adaptive radius.
CELLS = ("MLP", "RBF", "Lasso", "SVM", "RF", "KNN")
MODELS = (*(f"ILL({cell})" for cell in CELLS), "NF", *CELLS)
DATA_SETS = ("Iris", "Cancer", "CalHousing", "USPS", "PIE")


class Row(NamedTuple):
    """One line of a table. `data` is a data set's name, or a random set's number of features.

    size : the cell's hidden neurons, RBF neurons, trees or neighbours.
    dimensions : of the random projection, or 0 for none.
    """

    data: str | int
    model: str
    figure: float
    size: int = 0
    spacing: float = 0.0
    k: int = 0
    dimensions: int = 0

    @property
    def cell(self) -> str:
        return self.model.removeprefix("ILL(").removesuffix(")")


RBF_VARIANCES = {"USPS": 80.0, "PIE": 240.0}  # Otherwise 4 / neurons.
_SIZES = {
    1: {"MLP": 46, "RBF": 118, "RF": 28, "KNN": 5},
    5: {"MLP": 58, "RBF": 111, "RF": 27, "KNN": 5},
    20: {"MLP": 10, "RBF": 122, "RF": 10, "KNN": 5},
    40: {"MLP": 20, "RBF": 107, "RF": 23, "KNN": 5},
    "Iris": {"MLP": 4, "RBF": 32, "RF": 1, "KNN": 1},
    "Cancer": {"MLP": 3, "RBF": 29, "RF": 1, "KNN": 1},
    "CalHousing": {"MLP": 6, "RBF": 95, "RF": 29, "KNN": 4},
    "USPS": {"MLP": 14, "RBF": 66, "RF": 23, "KNN": 1},
    "PIE": {"MLP": 22, "RBF": 112, "RF": 15, "KNN": 1},
}

# fmt: off
# Each list below is in the order of MODELS.
_ALONE = {
    1: (0.4428, 0.3528, 0.3203, 0.3473, 0.5123, 0.4086),
    5: (0.42845, 0.12565, 0.21315, 0.21540, 0.42173, 0.39593),
    20: (0.22435, 0.12337, 0.10928, 0.11395, 0.43069, 0.41234),
    40: (0.16619, 0.15911, 0.07786, 0.07184, 0.38676, 0.36903),
    "Iris": (93.50, 90.50, 66.67, 66.67, 66.67, 66.67),
    "Cancer": (72.18, 77.75, 48.79, 32.15, 24.91, 24.91),
    "CalHousing": (0.136, 0.253, 0.118, 0.132, 0.188, 0.263),
    "USPS": (69.59, 30.64, 72.46, 56.69, 14.09, 24.51),
    "PIE": (5.43, 1.29, 77.57, 69.89, 3.26, 5.56),
}

# Table 3: the test figure, spacing, k and dimensions.
_GENERALIZATION = {
    "Iris": [
        (93.33, 1.0, 5, 0), (93.33, 1.0, 5, 0), (96.67, 0.681, 5, 0), (91.67, 1.0, 3, 0),
        (96.67, 0.681, 5, 0), (91.67, 1.0, RADIUS, 0), (96.67, 0.681, 3, 0),
    ],
    "Cancer": [
        (81.94, 0.042, 5, 1), (72.15, 0.042, 3, 1), (70.83, 0.042, 1, 1), (66.37, 0.042, 3, 1),
        (39.97, 0.042, 5, 2), (42.01, 0.042, 5, 2), (31.52, 0.294, 5, 2),
    ],
    "CalHousing": [
        (0.180, 1.0, 3, 1), (0.209, 0.18, 5, 2), (0.117, 0.455, 5, 2), (0.146, 1.0, 3, 1),
        (0.194, 0.455, 5, 2), (0.207, 1.0, 5, 2), (1.561, 0.455, 5, 2),
    ],
    "USPS": [
        (74.46, 0.18, 5, 1), (20.83, 0.18, 3, 2), (80.63, 0.18, 5, 2), (57.40, 0.455, RADIUS, 1),
        (16.57, 0.294, 3, 2), (24.30, 0.294, RADIUS, 2), (15.44, 0.042, 1, 2),
    ],
    "PIE": [
        (7.72, 0.042, RADIUS, 2), (4.12, 0.042, 1, 2), (75.59, 0.455, 5, 2), (81.59, 0.099, 5, 1),
        (4.74, 0.001, 5, 2), (6.34, 0.042, 3, 1), (4.79, 0.001, 5, 2),
    ],
}

# Tables 4 and 5: the error at each spacing, and its k (0 for RADIUS).
SPACINGS = (0.5, 0.399, 0.31, 0.232, 0.166, 0.11, 0.066, 0.033, 0.011, 0.001)
_BY_SPACING = [
    ((.3837, .3804, .2982, .2606, .1952, .1376, .0963, .0630, .0212, .0036), "1111110335"),
    ((.3489, .3751, .2552, .2217, .1771, .1251, .0832, .0514, .0238, .0069), "1011111335"),
    ((.2676, .2673, .2527, .2469, .2380, .2260, .2205, .2105, .2037, .2004), "3333333555"),
    ((.2507, .2397, .2063, .1870, .1555, .1296, .1069, .0927, .0781, .0684), "3333333335"),
    ((.3718, .4078, .2820, .2387, .1757, .1219, .0911, .0513, .0234, .0078), "1011113335"),
    ((.3845, .3874, .2985, .2508, .1878, .1297, .0927, .0516, .0243, .0078), "1111110335"),
    ((.5063, .5120, .4152, .3499, .2649, .1806, .1121, .3990, .0200, .0001), "1111011301"),
]

# Tables 6 to 8: the error, spacing and k, with projections to 4, 2 and 1 dimensions.
_BY_DIMENSIONS = {
    40: [
        [(.00626, .001, 5), (.00462, .001, 5), (.00702, .001, 5)],
        [(.01054, .001, 5), (.00888, .001, 5), (.00736, .001, 5)],
        [(.03730, .001, 5), (.03682, .001, 5), (.03659, .001, 5)],
        [(.03112, .001, 5), (.02959, .001, 5), (.02365, .001, 5)],
        [(.01063, .001, 5), (.00824, .001, 5), (.01311, .001, 3)],
        [(.01162, .001, 5), (.00841, .001, 5), (.01766, .001, 3)],
        [(.00000, .001, 1), (.00000, .001, 1), (.00890, .001, 1)],
    ],
    20: [
        [(.00624, .042, 5), (.00479, .001, 5), (.00721, .001, 3)],
        [(.01256, .099, 5), (.00838, .001, 5), (.00685, .001, 5)],
        [(.04291, .042, 5), (.04075, .001, 5), (.03849, .001, 5)],
        [(.03794, .001, 5), (.03605, .001, 5), (.03199, .001, 5)],
        [(.01144, .001, 5), (.01022, .001, 3), (.02302, .001, 3)],
        [(.01047, .042, 5), (.00938, .001, 5), (.01406, .001, 3)],
        [(.00000, .001, 1), (.00000, .001, 1), (.00755, .001, 1)],
    ],
    5: [
        [(.00689, .042, 5), (.00584, .001, 5), (.00726, .001, 3)],
        [(.01039, .042, 5), (.00838, .001, 5), (.00625, .001, 5)],
        [(.13247, .001, 5), (.13121, .042, 3), (.11402, .001, 5)],
        [(.04400, .001, 5), (.04502, .042, 5), (.03851, .001, 5)],
        [(.01097, .042, 5), (.00900, .001, 5), (.00902, .001, 5)],
        [(.01140, .042, 5), (.01058, .001, 3), (.00820, .001, 5)],
        [(.00000, .001, 1), (.00000, .001, 1), (.00567, .001, 1)],
    ],
}
# fmt: on


def _row(data: str | int, model: str, figure: float, *grid: float) -> Row:
    row = Row(data, model, figure, 0, *grid)
    return row._replace(size=_SIZES[data].get(row.cell, 0))


def _alone(data: str | int) -> list[Row]:
    return [_row(data, *pair) for pair in zip(CELLS, _ALONE[data], strict=True)]


def _generalization(data: str) -> list[Row]:
    pairs = zip(MODELS, _GENERALIZATION[data], strict=False)
    return [_row(data, model, *line) for model, line in pairs] + _alone(data)


def _projected(features: int) -> list[Row]:
    return [
        _row(features, model, *line, dimensions)
        for model, lines in zip(MODELS, _BY_DIMENSIONS[features], strict=False)
        for dimensions, line in zip((4, 2, 1), lines, strict=True)
    ] + _alone(features)


_SPACED = [
    _row(1, model, figure, spacing, int(k))
    for model, (figures, ks) in zip(MODELS, _BY_SPACING, strict=False)
    for spacing, figure, k in zip(SPACINGS, figures, ks, strict=True)
]

TABLES = {
    "1": [row for row in _SPACED if row.spacing == 0.001] + _alone(1),
    "3": [row for data in DATA_SETS for row in _generalization(data)],
    "4-5": _SPACED,
    "6": _projected(40),
    "7": _projected(20),
    "8": _projected(5),
}

"""The numbers that steer planning, by what they govern, each with its reason.

They shape new plans only: a stored plan holds all that it needs, so changing one here changes no
saved model. Check a change with `benchmarks.accuracy` and `benchmarks.speed`.

Numbers that kernels read stay beside them, in `halving` and `encoding`, because Numba's cache
would not notice an edit here. So do guards against rounding, such as 1e-12.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    """How much time and memory a plan may spend."""

    #: Above this, learning outweighs planning, and costly cells must gain more.
    large_rows: int = 150_000
    #: With less budget for each row, many fine lattices would only be coarsened.
    lean_row_bytes: int = 500
    #: What one kind of cell aims at, however few the rows.
    base_bytes: float = 100e6
    #: What it adds to that for each row.
    row_bytes: float = 180.0
    #: How many times the budget it may aim at, so that coarsening has some choice.
    overshoot: float = 3.0
    #: Of budget for each lattice, so that plans stay small beside cells.
    lattice_bytes: int = 400_000
    #: The most that candidates may take while they are tried.
    holdout_bytes: int = 2**29
    #: Damps the Good-Turing forecast of new cells, whose rate falls as they fill.
    cell_growth: float = 0.8


@dataclass(frozen=True)
class HeldOut:
    """The rows on which candidates are scored."""

    #: Of the sample. The rest is learned.
    share: float = 0.2
    #: Every candidate predicts them all, so this bounds the time.
    most_rows: int = 10_000
    #: Rows times outputs, which bounds the time with many classes.
    most_values: int = 500_000
    #: What that bound always leaves, so that losses can still be compared.
    floor_rows: int = 500
    #: With fewer on a side, a split says nothing, and none is made.
    least_rows: int = 10
    #: Fewer whole-numbered weights are too few to doubt that they count repeats.
    few_weights: int = 100
    #: Repeats are separate draws if their targets differ this share as often as chance's would.
    conflict_share: float = 0.2


@dataclass(frozen=True)
class Axes:
    """Scores, features, and the domain outside which rows are new."""

    #: Rows times axes that scores are fitted on, which bounds the time.
    score_values: int = 600_000
    #: What that bound leaves to wide tables.
    score_rows: int = 10_000
    #: A score fitted on fewer would be noise.
    least_score_rows: int = 50
    #: Each output's additive score is a fit of its own.
    most_additive_outputs: int = 10
    #: And each such fit sweeps every column.
    most_additive_columns: int = 200
    #: Keeps a nearly constant column from being blown up.
    least_rank_deviation: float = 0.05
    #: Of a feature's piecewise linear scaling. Each costs every row a comparison.
    n_knots: int = 9
    #: Enough to place those knots, and to find means and deviations.
    scale_rows: int = 8_000
    #: In a feature's range, lest a rare value swamp the other features.
    most_deviations: int = 20
    #: Below this share of the mean, a column cannot put a row outside the domain.
    idle_importance: float = 0.3
    #: Of a column's range, on each side, since a sample misses the extremes.
    domain_margin: float = 0.25


@dataclass(frozen=True)
class Cuts:
    """The greedy search for a lattice's cuts."""

    #: The most that one lattice is grown on, which bounds the time.
    rows: int = 30_000
    #: Each lattice sees its own subsample, so that they differ, as in bagging.
    row_share: float = 0.8
    #: Cuts tried at each step. More are greedier, slower and more alike.
    candidates: int = 16
    #: Of an axis that has gained nothing yet, against 1 for the best: all get tried.
    base_odds: float = 0.1
    #: Targets are clipped here, so that outliers do not choose the cuts.
    clip_deviations: int = 4
    #: In spacings: a level any nearer the root would add little to it.
    root_gap: float = 0.7
    #: Of what an axis tells alone, which credits those that a twin kept out of cuts.
    marginal_weight: float = 0.5
    #: Enough to rank the axes by that.
    marginal_rows: int = 5000
    #: Ranked at a time, which bounds the memory on wide tables.
    marginal_axes: int = 1024


@dataclass(frozen=True)
class VectorCells:
    """Lattices of vector cells. Depths and spacings are in bits: halvings of a cell's rows."""

    #: More lattices smooth more, and each costs every row the same again.
    count: int = 12
    #: A stream has to keep up with its source. Tiny samples get this many too.
    stream_count: int = 8
    #: Fewer rows than this cannot make many different lattices.
    tiny_rows: int = 50
    #: When time or memory is short.
    lean_count: int = 6
    #: When it is short in a stream.
    lean_stream_count: int = 4
    #: Between levels. Closer levels shrink more smoothly.
    spacing: float = 2.0
    #: Each level costs a row two trips to memory.
    lean_spacing: float = 3.5
    #: A long stream can least afford those.
    lean_stream_spacing: float = 4.2
    #: Past a row to a cell: the finest levels are cut back afterwards if idle.
    extra_depth: float = 0.5
    #: Several scores are slow to compute, and must cut a lean plan's loss to this.
    scores_bar: float = 0.9
    #: Shrinkage is tuned at cells of this size, and as a trend away from it.
    pivot_rows: int = 30
    #: The factor between the shrinkages that are tried.
    shrinkage_step: float = 3.0
    #: Over which one step of the trend makes one such factor.
    trend_depth: int = 6
    #: The fewest and most steps: from hardly any shrinkage to a muted level.
    shrinkage_steps: tuple[int, int] = (-3, 8)
    #: Held-out rows for tuning, which predicts them many times.
    tuning_rows: int = 5000
    #: And the most lattices that do so.
    tuning_lattices: int = 12
    #: Support is counted in cells of about this many rows, as finer ones are noisy.
    support_rows: int = 16


@dataclass(frozen=True)
class LinearCells:
    """Lattices of linear cells."""

    #: Fewer than of vector cells, since a cell is far wider.
    count: int = 4
    #: A cell's size grows with their square.
    features: int = 16
    #: So large data gets fewer.
    large_features: int = 12
    #: Between levels, in bits. Each level costs a solve.
    spacing: float = 3.0
    #: Short of a row to a cell, since a slope needs several.
    extra_depth: float = -2.0
    #: The ridge and the shrinkage that tuning starts from, in rows.
    penalty: int = 3
    #: The factor between those that are tried.
    penalty_step: float = 4.0
    #: Keeps a cell with few rows well conditioned.
    least_ridge_step: int = -4
    #: Keeps a cell's mean leaning a little on its parent's.
    least_shrinkage_step: int = -3
    #: Learned and held out on large data, so that losing is cheap.
    pilot_rows: tuple[int, int] = (20_000, 2000)
    #: Held-out rows for tuning the pilot, which predicts them many times.
    pilot_tuning_rows: int = 1500
    #: Held-out rows for the one comparison in the full family.
    tuning_rows: int = 2000
    #: A pair costs as much as all the vector lattices, so must about match their loss.
    lean_bar: float = 1.02
    #: With several outputs, memory will keep its cells coarse, so it must beat them.
    wide_bar: float = 0.9


@dataclass(frozen=True)
class RbfCell:
    """The rbf cell, approached in steps: a pilot, a middling cell, and the full one."""

    #: Learned by the pilot, which is fitted for every scaling and width.
    pilot_rows: int = 2500
    #: Held out for it.
    pilot_held_rows: int = 1500
    #: Few enough to solve many times.
    pilot_landmarks: int = 200
    #: The most lattices of each family that learn the pilot's rows to compare.
    pilot_rivals: int = 8
    #: Times their loss. It is lax, since more landmarks will gain much.
    pilot_bar: float = 2.3
    #: On large, narrow data lattices gain more from the rows, so it must win.
    large_pilot_bar: float = 0.95
    #: A pilot further than this above its bar is not worth tuning.
    untuned_slack: float = 1.25
    #: Shows what landmarks gain, at a fraction of the full cost.
    middling_landmarks: int = 500
    #: The middling cell must cut the pilot's loss to this for more to be tried.
    promising_cut: float = 0.9
    #: And the loss forecast for the full cell must be within this of its rivals'.
    promising_bar: float = 1.35
    #: Rivals whose loss is the spread over this leave nothing worth gaining.
    solved_ratio: int = 200
    #: With this many times the sample to come, lattices will improve the more.
    outgrown: int = 4
    #: So in a lean plan the cell must then cut the loss to this.
    outgrown_bar: float = 0.9
    #: Memory grows with their square, and solving with their cube.
    most_landmarks: int = 2048
    #: Landmarks squared times rows expected, which is the cost of learning.
    flops: float = 6e10
    #: What that bound always leaves, for the cell to be of use.
    least_landmarks: int = 256
    #: With more than this, cuts on single columns see too little.
    wide_columns: int = 64
    #: The most relevant that it reads. Every candidate holds a value of each for each landmark.
    most_columns: int = 8192
    #: Wide data has no other way, so it gets more time.
    wide_flops_ratio: int = 5
    #: And more landmarks.
    wide_least_landmarks: int = 1024
    #: Of budget for each pair of landmarks: their moments and their factor.
    square_bytes: int = 20
    #: Of budget for each value of a landmark, so that plans stay small.
    landmark_bytes: int = 64
    #: Wider rows are projected, since distances cost in proportion.
    most_dimensions: int = 128
    #: But only if this much wider, since projecting costs too.
    projection_ratio: float = 1.5
    #: Enough to find the leading directions.
    projection_rows: int = 4000
    #: Rows learned for each landmark, when the ridge is tuned.
    landmark_rows: int = 8
    #: And the fewest in all, so that the ridge is not tuned for scarce data.
    least_rows: int = 8000
    #: Where tuning starts, in rows.
    ridge: float = 0.03
    #: The factor between the ridges that are tried. Each try is a solve.
    ridge_step: float = 8.0
    #: The most such steps, either way.
    ridge_reach: int = 3
    #: The factor between the kernel widths that are tried. Each try is a fit.
    width_step: float = 1.6
    #: The most such steps, either way.
    width_reach: int = 5
    #: The share of the loss that a step must gain to be worth another.
    least_gain: float = 0.005
    #: More landmarks carry a narrower kernel: by their number to this power.
    narrowing: float = 0.1
    #: Of the mean, so that no column is scaled away altogether.
    relevance_floor: float = 0.1
    #: More columns than this may share their units, as pixels do.
    shared_unit_columns: int = 8
    #: They are tried so if no range is this many times the median.
    shared_unit_spread: int = 20


@dataclass(frozen=True)
class Selection:
    """What a setting, a level or a family must gain on held-out rows to stay."""

    #: The share of the loss below which a step in tuning is noise.
    setting_gain: float = 1e-3
    #: The most steps that shrinkage is tuned by, either way.
    setting_reach: int = 6
    #: The share of the loss that the finest levels must save, as they hold most cells.
    level_gain: float = 0.001
    #: On large data they cost more.
    large_level_gain: float = 0.005
    #: Held-out rows for that comparison, which is made at each depth.
    level_rows: int = 4000
    #: The share of the loss that another family of lattices must save.
    family_gain: float = 0.01
    #: On large data it costs more.
    large_family_gain: float = 0.04
    #: Those shares are of at most the spread over this, since the rest may be noise.
    noisy_ratio: int = 10
    #: A family's is of at least the spread over this, so a tiny loss buys nothing.
    solved_ratio: int = 100
    #: Pulls the families' weights together when held-out rows are few.
    weight_prior_rows: int = 10
    #: Lattices for dates to come are this much smaller: drift limits their detail.
    ahead_divisor: int = 3


@dataclass(frozen=True)
class FadingCells:
    """Forests of fading cells. Gates choose as rows come, so nothing here is tuned on a holdout."""

    #: In rows, for forgetting="auto": from sudden change to none.
    half_lives: tuple[float, ...] = (16.0, 128.0, 1024.0, 8192.0, float("inf"))
    #: Every row is compared with each forest's ranges, and they share the budget.
    most_forests: int = 8
    #: Lattices in each family. Each costs every row the same again.
    family_size: int = 8
    #: Of budget for each pair of lattices, so that plans stay small.
    lattice_bytes: int = 800_000
    #: Between levels, in bits.
    spacing: float = 2.0
    #: On large data, for fewer trips to memory.
    large_spacing: float = 3.0
    #: Of the family that ignores targets. Finer cells get too few rows to follow a change.
    blind_depth: float = 14.0
    #: Of the cells that there is room for, since that family is only a reserve.
    blind_share: float = 1 / 8
    #: Of its steps that go one way, in a column that counts rows or time.
    sorted_share: float = 0.95


@dataclass(frozen=True)
class HostedCells:
    """Cells that are the user's estimator."""

    #: A sample places a cell only if it has this many rows in it.
    least_sample_rows: int = 50
    #: The most rows that a cell is planned to get, which bounds the time of a fit.
    cell_rows: int = 10_000
    #: However many rows come, each cell has memory for this many of its own.
    least_pool: int = 1_000
    #: Bytes of fitted estimators for each byte of rows, however large the budget.
    most_cache_ratio: int = 4096


@dataclass(frozen=True)
class KeyedCells:
    """Which columns and pairs get a keyed lattice."""

    #: A number is a code if its values tell this many times as much as so many ranges of it.
    code_ratio: float = 3.0
    ranges: int = 8
    #: Each column that is tried costs a pass over the sample.
    most_tried: int = 200
    #: Each lattice costs every row a trip to memory.
    most_columns: int = 48
    #: Pairs grow as the square of this.
    paired_columns: int = 10
    #: With fewer other rows to a row's value, a column is a row number in all but name.
    least_company: float = 0.05
    #: Standard errors. Hundreds of candidates are tried, and chance must pass none.
    significance: float = 3.5
    #: Of the squared error. Less does not repay a lattice.
    least_gain: float = 0.001
    #: Beyond this many rows, a value's further rows say little more of how values differ.
    large_group: float = 20.0


@dataclass(frozen=True)
class KeyedLinearCells:
    """Which IDs get a linear cell, and on what."""

    #: The best ID columns that are tried. Linear cells are ten times as large.
    owners: int = 3
    #: Factors of a partner's values. A few rows for each owner cannot settle more.
    count: int = 6
    sweeps: int = 20
    #: In rows, on each value's factors.
    ridge: float = 20.0
    #: A value with fewer rows in the sample would get factors of noise.
    least_rows: int = 100
    #: Fewer common values are better served by a pair.
    least_items: int = 20
    #: Of the pilot's loss, that linear cells must remove.
    least_blend_gain: float = 0.002
    #: Slopes, and what each must show. Their test has heavier tails than a mean's.
    most_slopes: int = 4
    significance: float = 5.0
    least_gain: float = 0.01


@dataclass(frozen=True)
class SummedCells:
    """The summed lattices."""

    #: Deeper trees have cells too thin for the sample's Hessian.
    depth: int = 6
    leaf_rows: int = 100
    #: The Newton step sets the values again, so varied trees matter more than small steps.
    rate: float = 0.1
    #: Over the ratio of signal to noise: the rows that a leaf is held back by as it is grown,
    #: and, for each tree, in the step. The second takes the step to find half as much again.
    leaf_ridge: float = 15.0
    ridge: float = 2.0
    #: They cannot be coarsened, so they may have only this part of the memory.
    budget_divisor: int = 8
    least_trees: int = 20
    #: Of the loss. Trees that remove less have found nothing to improve on.
    least_gain: float = 0.002


@dataclass(frozen=True)
class WordCells:
    """Word lattices, and the trial of columns that were guessed to hold words."""

    #: Rows times scores on which the pooling is fitted.
    pooling_values: int = 50_000
    #: In rows: how firmly the pooling is held to the plain one.
    ridge: float = 100.0
    #: Words and pairs: some 14 words, which is more than an address has.
    prose_tokens: int = 26
    trial_rows: int = 20_000
    #: A stream that may plan again holds the trial once it has this many rows.
    streamed_rows: int = 2000
    #: In standard errors, which are too small by the root of 2, as each pair of rows counts twice.
    significance: float = 4.0
    #: With this many held-out rows, words must also add to the nested lattices.
    residual_rows: int = 800
    residual_significance: float = 2.5


@dataclass(frozen=True)
class Blending:
    """The blend, and the pilot that decides on it."""

    #: Fewer rows leave too few held out to stop trees by, or to weigh two predictions.
    least_rows: int = 800
    #: With less memory, every byte is better spent on nested cells.
    least_bytes: int = 2_000_000
    #: Of the mean: the least prediction under a loss that needs them to be positive.
    floor_share: float = 1e-3
    #: A class with fewer rows is left to the nested lattices.
    least_class_rows: int = 5
    #: Its time and memory go as rows times outputs.
    most_outputs: int = 128
    #: Nothing else can read keyed cells and words, so with those it takes on more.
    most_keyed_outputs: int = 1024
    most_values: int = 4_000_000
    tuning_values: int = 40_000
    #: Without IDs, trees lose to an rbf cell on wider tables, and are too slow for more outputs.
    most_columns: int = 250
    plain_outputs: int = 16
    #: A row is described by nine tenths of the sample's rows, and all others.
    folds: int = 10
    #: One learned row in so many has its date hidden.
    hidden_dates: int = 4
    #: With more scores, trees would have too many axes to read each lattice's.
    few_scores: int = 3
    #: Where the search for a keyed lattice's shrinkage starts, in rows, and how far it goes.
    shrinkage: float = 4.0
    shrinkage_steps: int = 9
    #: As for summed lattices, and the bounds of that ratio.
    leaf_ridge: float = 5.0
    signal_to_noise: tuple[float, float] = (0.005, 1.0)
    #: How far the boosted prediction may be scaled to keep the mean of all rows.
    mean_factors: tuple[float, float] = (0.7, 1.4)
    #: The rows over which the trees' answer for an unknown category is averaged.
    bias_rows: int = 2000
    newton_steps: int = 6
    #: In rows. It only settles terms that say the same.
    ridge: float = 10.0
    #: Leaves are this times skill times the root of the rows, within bounds.
    leaf_factor: float = 1.0
    leaves: tuple[int, int] = (12, 96)
    #: Fewer rows get fewer trees, in proportion.
    full_rows: int = 10_000
    #: Over the learning rate: how many trees may pass without a gain.
    patience: float = 3.0
    budget_divisor: int = 16
    pilot_rows: int = 30_000
    #: The pilot goes on if its loss is within this factor of the nested lattices', and it
    #: explains this share as much; or if pooling the two removes this share of the loss.
    near_loss: float = 1.35
    near_gain: float = 0.7
    pooled_gain: float = 0.04
    #: If all rows are over so many times the sample, summed lattices must beat the nested ones.
    far_growth: float = 6.0
    #: On a table without IDs or categories, no keys are tried if trees alone are this far behind.
    hopeless_loss: float = 1.5
    #: Of the loss of the prior. Nested lattices that leave less need no help.
    solved_share: float = 0.01
    #: Of the loss, or of the part of it that is explained if that is less: what nested lattices
    #: must add on large data to keep their size, and to be consulted at all.
    nested_gain: float = 0.02
    least_pooling_gain: float = 0.002
    #: Nested lattices that add less get this many bytes: enough for support, and for new classes.
    spare_bytes: int = 1_000_000


@dataclass(frozen=True)
class Tuning:
    size: Size = Size()
    holdout: HeldOut = HeldOut()
    encoding: Axes = Axes()
    search: Cuts = Cuts()
    vector: VectorCells = VectorCells()
    linear: LinearCells = LinearCells()
    rbf: RbfCell = RbfCell()
    selection: Selection = Selection()
    fading: FadingCells = FadingCells()
    hosted: HostedCells = HostedCells()
    keyed: KeyedCells = KeyedCells()
    factors: KeyedLinearCells = KeyedLinearCells()
    words: WordCells = WordCells()
    summed: SummedCells = SummedCells()
    blend: Blending = Blending()


TUNING = Tuning()

# The groups by short names, which keep formulas readable.
SIZE = TUNING.size
HOLDOUT = TUNING.holdout
ENCODING = TUNING.encoding
SEARCH = TUNING.search
VECTOR = TUNING.vector
LINEAR = TUNING.linear
RBF = TUNING.rbf
SELECTION = TUNING.selection
FADING = TUNING.fading
HOSTED = TUNING.hosted
KEYED = TUNING.keyed
FACTORS = TUNING.factors
WORDS = TUNING.words
SUMMED = TUNING.summed
BLEND = TUNING.blend

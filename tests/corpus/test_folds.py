from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from earmark.corpus.clip import Clip
from earmark.corpus.folds import assign_folds, plan_partitions
from earmark.errors import EarmarkError


def make_clip(label, group, **fields):
    return Clip("", label, group, **fields)


def generate_clips(seed, class_count=3, group_count=30, min_groups=3):
    """Return clips in groups of very unequal size, many of which contain several classes."""
    rng = np.random.default_rng(seed)
    return [
        make_clip(f"class{label}", f"group{group}")
        for label in range(class_count)
        for group in rng.choice(
            group_count, rng.integers(min_groups, group_count + 1), replace=False
        )
        for _ in range(rng.geometric(0.2))
    ]


def get_labels_and_groups(clips):
    return np.array([clip.label for clip in clips]), np.array([clip.group for clip in clips])


def get_masks(*partitions):
    return [
        (partition.name, partition.train.tolist(), partition.scored.tolist())
        for partition in partitions
    ]


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(3, 12), st.integers(2, 6))
def test_plan_partitions_keeps_groups_whole_and_trains_every_class(
    seed, class_count, group_count, fold_count
):
    clips = generate_clips(seed, class_count, group_count)
    labels, groups = get_labels_and_groups(clips)
    plan = plan_partitions(clips, fold_count=fold_count, seed=seed)
    assert len(plan.outer) == min(
        fold_count, *(len(set(groups[labels == label])) for label in set(labels))
    )
    assert (sum(partition.scored for partition in plan.outer) == 1).all()
    assert plan.cross_validated
    assert plan.final.all()
    for outer, inner in zip(plan.outer, plan.inner, strict=True):
        for partition in [outer, *inner]:
            assert partition.scored.any()
            assert not set(groups[partition.train]) & set(groups[partition.scored])
            assert set(labels[partition.train]) == set(labels)
        assert all(
            ((partition.train | partition.scored) == outer.train).all() for partition in inner
        )
        assert np.all(sum(partition.scored for partition in inner) <= 1)


def test_assign_folds_matches_balance_of_stratified_group_k_fold():
    def compute_imbalance(labels, fold_ids):
        return np.mean(
            [np.bincount(fold_ids[labels == label], minlength=5).std() for label in set(labels)]
        )

    actual_imbalance = reference_imbalance = 0
    for seed in range(10):
        labels, groups = get_labels_and_groups(generate_clips(seed, min_groups=10))
        actual_imbalance += compute_imbalance(labels, assign_folds(labels, groups, 5))
        fold_ids = np.zeros(len(labels), int)
        for fold, (_, scored) in enumerate(StratifiedGroupKFold(5).split(labels, labels, groups)):
            fold_ids[scored] = fold
        reference_imbalance += compute_imbalance(labels, fold_ids)
    assert actual_imbalance <= 1.1 * reference_imbalance


def test_assign_folds_depends_on_seed_and_not_on_order():
    labels, groups = np.array(["a", "b"] * 20), np.arange(40).astype(str)
    fold_ids = assign_folds(labels, groups, 4)
    assert np.bincount(fold_ids[labels == "a"]).tolist() == [5] * 4
    assert (assign_folds(labels[::-1], groups[::-1], 4)[::-1] == fold_ids).all()
    assert (assign_folds(labels, groups, 4, seed=1) != fold_ids).any()


@pytest.mark.parametrize(("fold_count", "message"), [(1, "2 folds or more"), (3, "Class 'b'")])
def test_assign_folds_rejects_infeasible_folds(fold_count, message):
    with pytest.raises(EarmarkError, match=message):
        assign_folds(list("aaab"), list("1234"), fold_count)


def test_plan_partitions_returns_two_inner_folds_for_three_groups_per_class():
    clips = [make_clip(label, f"{label}{index}") for label in "ab" for index in range(3)]
    plan = plan_partitions(clips, fold_count=5)
    assert [[partition.scored.sum() for partition in inner] for inner in plan.inner] == [[2, 2]] * 3


def test_plan_partitions_never_holds_out_only_training_group_of_class():
    clips = [make_clip("common", str(index), fold=str(index % 2)) for index in range(12)]
    clips += [make_clip("rare", "r0", fold="0"), make_clip("rare", "r1", fold="1")]
    inner = plan_partitions(clips, fold_count=5).inner[0]
    assert [(partition.scored.sum(), partition.train[-1]) for partition in inner] == [(2, True)] * 3


def test_plan_partitions_sorts_manifest_folds_naturally():
    clips = [make_clip(label, fold, fold=fold) for fold in ("f10", "f2", "f1") for label in "ab"]
    plan = plan_partitions(clips, fold_count=2)
    assert [clips[partition.scored.argmax()].fold for partition in plan.outer] == [
        "f1",
        "f2",
        "f10",
    ]


def test_plan_partitions_tunes_on_dev_split_without_training_on_it():
    clips = [
        make_clip(label, split, split=split) for split in ("train", "dev", "test") for label in "ab"
    ]
    train, dev, test = np.repeat(np.eye(3, dtype=bool), 2, axis=1).tolist()
    plan = plan_partitions(clips, fold_count=5)
    assert not plan.cross_validated
    assert get_masks(*plan.outer, *plan.inner[0]) == [("test", train, test), ("dev", train, dev)]
    assert plan.final.tolist() == train
    assert not (plan.by_clip[0].train | plan.by_clip[0].scored)[dev].any()


def test_plan_partitions_holds_out_quarter_of_train_as_dev():
    clips = [make_clip("a", f"a{index // 3}", split="train") for index in range(120)]
    clips += [make_clip("b", f"b{index}", split="train") for index in range(2)]
    clips += [make_clip(label, "t", split="test") for label in "ab"]
    labels, groups = get_labels_and_groups(clips)
    plan = plan_partitions(clips, fold_count=5)
    [[dev]] = plan.inner
    assert [len(set(groups[dev.scored & (labels == label)])) for label in "ab"] == [10, 1]
    assert not set(groups[dev.train]) & set(groups[dev.scored])
    assert ((dev.train | dev.scored) == plan.outer[0].train).all()
    assert plan.outer[0].train.sum() == plan.final.sum() == 122


@given(st.integers(0, 10**6), st.sampled_from(["split", "fold"]))
def test_plan_partitions_ignores_labels_of_scored_clips(seed, column):
    held_out_name, training_names = (
        ("test", ["train"] * 2) if column == "split" else ("1", ["2", "3"])
    )
    partition_names = [held_out_name, *training_names]
    clips = [
        replace(clip, **{column: partition_names[int(clip.group[5:]) % 3]})
        for clip in generate_clips(seed, min_groups=15)
    ]
    rng = np.random.default_rng(seed)
    relabeled_clips = [
        replace(clip, label=rng.choice(["a new class", "class2"]))
        if getattr(clip, column) == held_out_name
        else clip
        for clip in clips
    ]
    original_plan, relabeled_plan = (
        plan_partitions(clips, fold_count=5),
        plan_partitions(relabeled_clips, fold_count=5),
    )
    assert original_plan.inner[0]
    assert get_masks(original_plan.outer[0], *original_plan.inner[0]) == get_masks(
        relabeled_plan.outer[0], *relabeled_plan.inner[0]
    )


def test_plan_partitions_by_clip_keeps_sizes_and_ignores_groups():
    clips = generate_clips(0, min_groups=10)
    labels, groups = get_labels_and_groups(clips)
    plan = plan_partitions(clips, fold_count=4)
    assert (sum(partition.scored for partition in plan.by_clip) == 1).all()
    for outer, by_clip in zip(plan.outer, plan.by_clip, strict=True):
        assert sorted(labels[by_clip.scored]) == sorted(labels[outer.scored])
        assert (by_clip.train != by_clip.scored).all()
        assert set(groups[by_clip.train]) & set(groups[by_clip.scored])

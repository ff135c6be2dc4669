# Mitra, Garcia-Romero and Espy-Wilson, section 3: does a clip of music have vocals?
task: detection
metric: aer
pooling: sustained  # a long track is vocal if enough of it is sung
report: vocal-detection.yaml

# An experiment may override any of these. `$name` below is replaced by its value.
settings:
  rate: 8000
  mfcc: {window_ms: 20, coefficients: 26}
  positive: vocal
  features: ["MFCC23,23", "SDC7,1,3,7", "SDC10,1,3,7", "SDC7,1,3,10"]
  sweep_features: ["MFCC23,23"]
  mixtures: [32, 64, 128, 256, 512, 1024, 2048]
  working_mixtures: 256
  whisper_precision: int8
  whisper_layers: [2]
  folds: 5

# Each entry is a set of systems: one for every combination of its lists. With `uniform`,
# differences between the classes in bandwidth, level or duration are normalised away.
systems:
  paper: {system: gmm-ubm, feature: $features, mixtures: $largest_mixtures}
  sweep: {system: gmm-ubm, feature: $sweep_features, mixtures: $mixtures}
  sweep-adapt-all:
    {system: gmm-ubm, feature: $sweep_features, mixtures: $mixtures, adapt: all, variant: adapt-all}
  gmm: &working
    {system: gmm-ubm, feature: "MFCC23,23", mixtures: $working_mixtures, mute: 30, shrink: true,
     uniform: true, variant: mute30}
  svm: &supervectors {<<: *working, system: svm, centred: true, balanced: true, variant: centred}
  svm-nap: {<<: *supervectors, nuisance_rank: 8, variant: centred+nap}
  i-vector: {<<: *working, system: i-vector, cost: 10, balanced: true}
  pretrained: &head
    {system: pretrained, feature: $pretrained, cost: 10, balanced: true, uniform: true,
     variant: logistic-head}
  earlier-pretrained: {<<: *head, feature: $pretrained_but_last}
baseline: {set: paper, feature: $first_feature}

choices:
  best-feature: {among: paper}
  best-mixtures: {among: sweep, per: [feature]}
  best-mixtures-adapt-all: {among: sweep-adapt-all, per: [feature]}

# Each candidate is a list of sets, fused by logistic regression, or any one or two systems of the
# set under `some_of`. A `headline` fusion is also evaluated on soundtracks and on unseen classes.
combinations:
  fusion: {system: fusion, variant: logistic, candidates: [[gmm, svm]]}
  heads: {system: fusion, variant: pretrained-only, candidates: [[pretrained]]}
  fusion-pretrained:
    {system: fusion, variant: logistic+pretrained, candidates: [[gmm, svm, pretrained]]}
  # The SVM and its fusions do not lower the error in the ablation, so they are not candidates.
  recommended:
    {system: recommended, variant: default, headline: true, candidates: [[gmm], [pretrained]],
     some_of: pretrained}
  cepstral:
    {system: fusion, variant: best-without-pretrained, needs: pretrained, headline: true,
     candidates: [[gmm]]}
  lighter:
    {system: fusion, variant: best-without-last-pretrained, needs: earlier-pretrained,
     candidates: [[gmm], [gmm, svm], [earlier-pretrained], [gmm, svm, earlier-pretrained]],
     some_of: earlier-pretrained}

claims:
  - text: MFCC23,23 outperforms the SDCs (their mean)
    better: {set: paper, feature: "MFCC23,23"}
    worse: {set: paper, feature: ["SDC7,1,3,7", "SDC10,1,3,7", "SDC7,1,3,10"]}

ablation:
  - {text: A supervector SVM instead of the GMM-UBM, better: {set: svm}, worse: {set: gmm}}
  - {text: Nuisance attribute projection, better: {set: svm-nap}, worse: {set: svm}}
  - {text: I-vectors instead of the supervector SVM, better: {set: i-vector}, worse: {set: svm}}
  - {text: Fusing the GMM-UBM with the SVM, better: {set: fusion}, worse: {set: gmm}}
  - {text: A pretrained model (mean) instead of that fusion, better: {set: pretrained},
     worse: {set: fusion}}
  - {text: Fusing the pretrained models, better: {set: heads}, worse: {set: pretrained}}
  - {text: Fusing the cepstral systems with them, better: {set: fusion-pretrained},
     worse: {set: heads}}
  - {text: The last pretrained model, better: {set: recommended}, worse: {set: lighter}}

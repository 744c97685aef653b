"""The name of each task in model files, and where its class lives. A model file can name nothing else."""

TASKS = {
    "forecast": ("recurra.tasks.forecast.forecaster", "Forecaster"),
    "classify": ("recurra.tasks.classify.classifier", "TextClassifier"),
    "tag": ("recurra.tasks.tag.tagger", "Tagger"),
    "seq2seq": ("recurra.tasks.seq2seq.model", "Seq2Seq"),
    "lm": ("recurra.tasks.lm.model", "LanguageModel"),
}

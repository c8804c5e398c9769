"""Continuous arousal and valence, from audio, faces and physiology."""

from pathlib import Path

from framescore.names import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from framescore.registry import Extraction, Plugin, Role, ShippedModel

QUALITIES = ("arousal", "valence", "dominance", "engagement", "liking")  # need no config
RATING = Role(is_label=True, describe="emotion.checks:gold", in_cells=True)
RATERS = Role(is_label=True, describe="emotion.checks:raters", in_cells=True)

_MODELS = {
    "voice-emotion": "arousal and valence from speech",
    "voice-emotion-large": "the same, more accurate and slower; needs the `transformers` extra",
    "multilingual": "a bottleneck extractor of speech, for `--model.extractor` and `extract`",
}

PLUGIN = Plugin(
    __name__,
    exports=[
        "emotion.acoustic.source:AcousticStatistics",
        "emotion.bottleneck.source:BottleneckFeatures",
        "emotion.bottleneck.stacked:BottleneckNetwork",
        "emotion.regression.model:ContextRegressor",
        "emotion.bottleneck.distilled:DistilledBottleneck",
        "emotion.features.ecg:EcgFeatures",
        "emotion.features.eda:EdaFeatures",
        "emotion.acoustic.egemaps:EGeMAPS",
        "emotion.features.face_appearance:FaceAppearance",
        "emotion.features.face_geometry:FaceGeometry",
        "emotion.features.table:FeatureTable",
        "emotion.frontend.source:FrontEnd",
        "emotion.regression.predictor:LinearPredictor",
        "emotion.acoustic.live:LiveAcousticStatistics",
        "emotion.regression.predictor:NetworkPredictor",
        "emotion.bottleneck.data:PhoneData",
        "emotion.pooled.predictor:PooledPredictor",
        "emotion.pooled.model:PooledRegressor",
        "emotion.ratings:Ratings",
        "emotion.acoustic.encoder:SpeechEncoder",
        "emotion.bottleneck.model:StackedBottleneck",
        "emotion.frontend.source:VoiceActivity",
        "emotion.frontend.features:front_end",
        "emotion.frontend.features:pitch",
    ],
    roles={
        "audio": Role(
            is_slow=True,
            write="framescore.media.arrays:write_sound",
            describe="emotion.checks:audio",
            identify="emotion.content:audio",
            suffixes=AUDIO_SUFFIXES + VIDEO_SUFFIXES,
            splices=True,
        ),
        "ecg": Role(describe="framescore.checks.readers:sensor"),
        "eda": Role(describe="emotion.checks:conductance"),
        "landmarks": Role(
            describe="emotion.checks:landmarks",
            identify="emotion.content:landmarks",
            part_of="video",
        ),
        **dict.fromkeys((*QUALITIES, "emotion"), RATING),
        **dict.fromkeys((f"{name}_raters" for name in QUALITIES), RATERS),
        "phones": Role(is_label=True, describe="emotion.checks:phones"),
    },
    extractors={
        "frontend": Extraction("emotion.export:extract_front_end", "audio", True),
        "bottleneck": Extraction("emotion.bottleneck.export:extract_bottleneck", "audio", True),
        "acoustic": Extraction("emotion.acoustic.export:extract_acoustic", "audio", True),
    },
    corpora={
        "avec2015": "emotion.corpora.recola:AVEC",
        "avec2016": "emotion.corpora.recola:AVEC",
        "recola": "emotion.corpora.recola:RECOLA",
        "sewa": "emotion.corpora.sewa:SEWA",
        "muse": "emotion.corpora.muse:MUSE",
        "cremad": "emotion.corpora.acted:CREMAD",
        "banglaser": "emotion.corpora.acted:BANGLASER",
    },
    papers={"emotion": "emotion.paper:PAPER"},
    demos={"emotion": "emotion.demo.corpus:DEMO"},
    models={
        name: ShippedModel(Path(__file__).parent / "models" / f"{name}.ckpt", summary)
        for name, summary in _MODELS.items()
    },
)
__getattr__, __dir__, __all__ = PLUGIN.lazy_attributes()

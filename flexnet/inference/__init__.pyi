from .blocks import BlockPoints as BlockPoints
from .point_predictor import PointPredictor as PointPredictor
from .predictor import Predictor as Predictor

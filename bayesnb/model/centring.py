from bayesnb.model.predictor import centred as centred

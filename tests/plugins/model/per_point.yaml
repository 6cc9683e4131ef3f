_target_: parts.PerPoint

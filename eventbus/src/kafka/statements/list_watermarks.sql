select topic, number, end_offset, history, verified_through, arrivals, gone from {eventbus.watermark}

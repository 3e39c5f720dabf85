select {address} as answer

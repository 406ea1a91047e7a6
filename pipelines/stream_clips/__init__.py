"""Stream clips: a recording of a singing stream in, one named clip per song out."""

from rlpipe.core.seeds import EpisodeSeeds, generator


def test_no_episode_seed_is_shared_between_streams_or_neighbouring_runs():
    streams = [EpisodeSeeds(seed, name) for seed in (0, 1) for name in ("train", "eval", "gate")]
    seeds = {stream[episode] for stream in streams for episode in range(1000)}
    assert len(seeds) == 6000
    assert all(0 <= seed < 2**31 for seed in seeds)


def test_generators_follow_seed_and_purpose():
    draws = [generator(seed, purpose).random() for seed in (0, 1) for purpose in "ab"]
    assert len(set(draws)) == 4
    assert generator(0, "a").random() == draws[0]

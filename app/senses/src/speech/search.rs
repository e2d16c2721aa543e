//! Finds the likeliest tokens for several sounds at once, by beam search, and stops a decoder that loops.

use super::transformer::{Decoding, Query};
use crate::Result;

/// A guess this much less likely than the best one, in nats, is not worth a row in the next step.
const BEAM_MARGIN: f32 = 2.5;

pub struct Rules<'a> {
    pub prompt: &'a [u32],
    pub stop: u32,
    pub allowed: &'a dyn Fn(u32) -> bool,
    pub beams: usize,
}

pub struct Found {
    pub tokens: Vec<u32>,
    /// Mean log-probability.
    pub likelihood: f32,
    /// The log-probability of each token.
    pub likelihoods: Vec<f32>,
    /// It looped, and `tokens` stops where that began; or it ran on past any pace of speech, and there are none.
    pub ran_away: bool,
    /// For each token and for the stop after them, for each timing head, attention by frame.
    pub attention: Vec<Vec<Vec<f32>>>,
}

#[derive(Clone, Default)]
struct Guess {
    tokens: Vec<u32>,
    /// The slots of all that has been through the decoder: the prompt, and the tokens but for the last.
    history: Vec<usize>,
    likelihood: f32,
    likelihoods: Vec<f32>,
    ran_away: bool,
}

/// `most_tokens` has a limit for each sound.
pub fn search(mut decoding: Decoding, rules: &Rules, most_tokens: &[usize]) -> Result<Vec<Found>> {
    let lead = rules.prompt.len() - 1;
    let mut live: Vec<Vec<Guess>> = (0..most_tokens.len())
        .map(|sound| {
            vec![Guess {
                history: Vec::from_iter((0..lead).map(|i| decoding.slots + sound * lead + i)),
                ..Guess::default()
            }]
        })
        .collect();
    if lead > 0 {
        let query = |sound: usize, index: usize| Query {
            token: rules.prompt[index],
            history: &live[sound][0].history[..index],
            sound,
        };
        decoding
            .step(&Vec::from_iter((0..live.len()).flat_map(|sound| (0..lead).map(move |index| query(sound, index)))))?;
    }
    let mut ended = vec![Guess::default(); live.len()];
    let mut attention = vec![Vec::new(); decoding.slots];
    while live.iter().any(|guesses| !guesses.is_empty()) {
        let guesses =
            live.iter().enumerate().flat_map(|(sound, guesses)| guesses.iter().map(move |guess| (sound, guess)));
        let queries = guesses.map(|(sound, guess)| Query {
            token: guess.tokens.last().copied().unwrap_or(rules.prompt[lead]),
            history: &guess.history,
            sound,
        });
        let first_slot = decoding.slots;
        let step = decoding.step(&queries.collect::<Vec<_>>())?;
        let next = decoding.next_tokens(&step)?;
        for (sound, guesses) in live.iter_mut().enumerate() {
            let mut options = Vec::new();
            for (index, guess) in guesses.iter_mut().enumerate() {
                let row = attention.len() - first_slot;
                guess.history.push(attention.len());
                attention.push(step.attention(row)?);
                let likeliest = likeliest(next.row(row)?, rules);
                options.extend(
                    likeliest.into_iter().map(|(likelihood, token)| (guess.likelihood + likelihood, index, token)),
                );
            }
            *guesses = advance(guesses, options, rules, most_tokens[sound], &mut ended[sound]);
        }
    }
    let found = |mut best: Guess| {
        let likelihood = best.likelihood / (best.tokens.len() + 1) as f32;
        best.tokens.truncate(loop_start(&best.tokens).unwrap_or(if best.ran_away { 0 } else { usize::MAX }));
        let slots = best.history.iter().skip(lead).take(best.tokens.len() + 1);
        let attention = slots.map(|&slot| std::mem::take(&mut attention[slot])).collect();
        Found { tokens: best.tokens, likelihood, likelihoods: best.likelihoods, ran_away: best.ran_away, attention }
    };
    Ok(ended.into_iter().map(found).collect())
}

/// Keeps the best of `options`, each a likelihood, the guess that it extends and the token that it adds.
fn advance(
    guesses: &[Guess],
    mut options: Vec<(f32, usize, u32)>,
    rules: &Rules,
    most_tokens: usize,
    ended: &mut Guess,
) -> Vec<Guess> {
    options.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = options.first().map_or(0.0, |option| option.0);
    let mut live = Vec::new();
    for (rank, (likelihood, index, token)) in options.into_iter().take(rules.beams).enumerate() {
        if best - likelihood > BEAM_MARGIN {
            break;
        }
        let mut guess = Guess { likelihood, ..guesses[index].clone() };
        guess.ran_away =
            token != rules.stop && (guess.tokens.len() >= most_tokens || loop_start(&guess.tokens).is_some());
        if token != rules.stop && !guess.ran_away {
            guess.tokens.push(token);
            guess.likelihoods.push(likelihood - guesses[index].likelihood);
            live.push(guess);
        } else if rank == 0 {
            // Stopping early is always cheap, so only the leader may, and that ends the search.
            *ended = guess;
            break;
        }
    }
    live
}

fn likeliest(likelihoods: &[f32], rules: &Rules) -> Vec<(f32, u32)> {
    let (mut best, mut bar) = (Vec::<(f32, u32)>::new(), f32::MIN);
    for (token, &likelihood) in (0..).zip(likelihoods) {
        if likelihood > bar && (token == rules.stop || (rules.allowed)(token)) {
            best.insert(best.partition_point(|other| other.0 >= likelihood), (likelihood, token));
            best.truncate(rules.beams);
            bar = best.get(rules.beams - 1).map_or(f32::MIN, |last| last.0);
        }
    }
    best
}

/// If the tokens end in one phrase over and over, more often than people repeat themselves, where its second
/// saying starts.
fn loop_start(tokens: &[u32]) -> Option<usize> {
    const MOST_SAYINGS: usize = 5;
    const SHORTEST_LOOP: usize = 24;
    (1..=tokens.len() / MOST_SAYINGS).find_map(|period| {
        let repeated =
            (period..tokens.len()).rev().take_while(|&index| tokens[index] == tokens[index - period]).count();
        (repeated + period >= SHORTEST_LOOP.max(period * MOST_SAYINGS)).then_some(tokens.len() - repeated)
    })
}

#[cfg(test)]
mod tests {
    use super::loop_start;

    #[test]
    fn a_loop_is_cut_after_its_first_saying_but_a_line_said_three_times_is_no_loop() {
        let phrase = [7, 8, 9, 10, 11, 12, 13, 14, 15];
        assert_eq!(loop_start(&[vec![1, 2], phrase.repeat(5)].concat()), Some(11));
        assert_eq!(loop_start(&[vec![1, 2], phrase.repeat(3)].concat()), None);
        assert_eq!(loop_start(&[4; 24]), Some(1));
    }
}

//! all-MiniLM-L6-v2, in this process.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use once_cell::race::OnceBox;
use rten::{Model, ModelOptions, RunOptions, ThreadPool};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use rten_text::models::{Model as _, WordPiece};
use rten_text::normalizers::{self, BertOptions, Normalizer};
use rten_text::pre_tokenizers::{self, PreTokenizer};
use serde::Deserialize;

use super::Vectors;
use super::hub::{TOKENIZER, WEIGHTS};
use crate::system::process::Process;
use crate::types::embedder::EmbedderError;

/// What the model was trained on.
const TOKENS_MAX: usize = 256;
/// Texts of about one length go through the model together, until their tokens are so many.
const BATCH_TOKENS: usize = 1024;
const OPENING: i32 = 101;
const CLOSING: i32 = 102;

struct MiniLm {
    model: Model,
    vocabulary: WordPiece,
}

pub(super) fn embed(directory: Option<&Path>, texts: &[String]) -> Vectors {
    // It takes no lock, which a parent might have held at a `fork()`. The hashes are pinned, so every
    // directory gives the same model.
    static LOADED: OnceBox<MiniLm> = OnceBox::new();
    LOADED.get_or_try_init(|| MiniLm::load(directory).map(Box::new))?.embed(texts)
}

impl MiniLm {
    fn load(directory: Option<&Path>) -> Result<Self, EmbedderError> {
        #[derive(Deserialize)]
        struct Tokenizer {
            model: Vocabulary,
        }
        #[derive(Deserialize)]
        struct Vocabulary {
            vocab: HashMap<String, u32>,
        }

        let tokenizer: Tokenizer = serde_json::from_slice(&TOKENIZER.read(directory)?)?;
        let weights = WEIGHTS.read(directory)?;
        // These two use rten's global threads, which a child lacks if its parent has started them.
        static FIRST_LOADER: OnceBox<Process> = OnceBox::new();
        let has_threads = FIRST_LOADER.get_or_init(|| Box::new(Process::current())).is_current();
        let model = ModelOptions::with_all_ops()
            .enable_optimization(has_threads)
            .prepack_weights(has_threads)
            .load(weights)?;
        Ok(Self {
            model,
            vocabulary: WordPiece::from_vocab(tokenizer.model.vocab, Default::default()),
        })
    }

    fn embed(&self, texts: &[String]) -> Vectors {
        let tokens: Vec<_> = texts.iter().map(|text| self.tokens(text)).try_collect()?;
        // One thread, so that embedding leaves the other cores to the program. It is made for this
        // call, and so is there in a child of `fork()` too.
        let pool = Arc::new(ThreadPool::with_num_threads(1));
        let mut waiting = Vec::from_iter((0..texts.len()).sorted_by_key(|at| tokens[*at].len()));
        let mut vectors = vec![Vec::new(); texts.len()];
        while let Some(longest) = waiting.last().map(|at| tokens[*at].len()) {
            let is_alike = |at: &&usize| tokens[**at].len() * 5 >= longest * 4;
            let count =
                waiting.iter().rev().take(BATCH_TOKENS / longest).take_while(is_alike).count();
            let batch = waiting.split_off(waiting.len() - count);
            let given = Vec::from_iter(batch.iter().map(|at| &tokens[*at][..]));
            batch
                .into_iter()
                .zip(self.run(&given, longest, &pool)?)
                .for_each(|(at, it)| vectors[at] = it);
        }
        Ok(vectors)
    }

    /// rten's whole tokenizer cannot be shared among threads, so this joins its parts.
    fn tokens(&self, text: &str) -> Result<Vec<i32>, EmbedderError> {
        let normalizer =
            normalizers::Bert::new(BertOptions { lowercase: true, strip_accents: true });
        let (text, _) = normalizer.normalize(text)?;
        let is_han = |c: char| matches!(c, '\u{3400}'..='\u{9fff}');
        let mut tokens = vec![OPENING];
        for word in pre_tokenizers::Bert::new().pre_tokenize(&text)? {
            for word in word.split_inclusive(is_han) {
                self.vocabulary
                    .encode_with_offsets(word, &mut |_, token| tokens.push(token as i32))?;
            }
        }
        tokens.truncate(TOKENS_MAX - 1);
        tokens.push(CLOSING);
        Ok(tokens)
    }

    /// For each text, the sum of what the model makes of its tokens.
    fn run(&self, texts: &[&[i32]], longest: usize, pool: &Arc<ThreadPool>) -> Vectors {
        let shape = [texts.len(), longest];
        let of = |value: fn(&i32) -> i32| {
            NdTensor::from_fn(shape, |[text, at]| texts[text].get(at).map_or(0, value)).into()
        };
        let inputs = vec![
            (self.model.node_id("input_ids")?, of(|token| *token)),
            (self.model.node_id("attention_mask")?, of(|_| 1)),
            (self.model.node_id("token_type_ids")?, of(|_| 0)),
        ];
        let options = RunOptions::default().with_thread_pool(Some(Arc::clone(pool)));
        let [states] =
            self.model.run_n(inputs, [self.model.node_id("last_hidden_state")?], Some(options))?;
        let states: NdTensor<f32, 3> = states.try_into()?;
        let (width, states) = (states.size(2), states.into_data());
        let sums = texts.iter().zip(states.chunks(longest * width)).map(|(text, states)| {
            let mut sum = vec![0.0; width];
            for state in states.chunks(width).take(text.len()) {
                sum.iter_mut().zip(state).for_each(|(sum, value)| *sum += value);
            }
            sum
        });
        Ok(sums.collect())
    }
}

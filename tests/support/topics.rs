//! An embedder that a test can reason about.

use longlog::{Embedder, EmbedderError};

/// Vectors that know three topics, by a few words of each.
pub fn topics(texts: &[String]) -> Result<Vec<Vec<f32>>, EmbedderError> {
    const TOPICS: [[&str; 2]; 3] = [["food", "peanut"], ["car", "volvo"], ["town", "leeds"]];
    let vector = |text: &String| {
        let has = |words: [&str; 2]| words.iter().any(|word| text.to_lowercase().contains(word));
        TOPICS.map(|words| f32::from(has(words))).into_iter().chain([0.25]).collect()
    };
    Ok(texts.iter().map(vector).collect())
}

pub fn by_topic() -> Embedder {
    Embedder::function("topics", topics)
}

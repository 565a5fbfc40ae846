//! Seeded events in the shape of an agent's turn: a question, a tool call, its result, an answer.

use std::sync::LazyLock;

use fastrand::Rng;
use longlog::{Call, Event};
use serde_json::{Value, json};

pub const EVENTS_PER_TURN: usize = 4;

/// Roughly from the most frequent word to the least.
static WORDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("words.txt").split_whitespace().collect());

const TOOLS: [&str; 5] =
    ["search_tickets", "list_orders", "query_logs", "read_document", "find_contacts"];

/// An endless session. Its events average about 1.5 KB.
pub struct Workload {
    rng: Rng,
    count: usize,
    invocation: String,
    call: (String, &'static str),
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            count: 0,
            invocation: String::new(),
            call: (String::new(), ""),
        }
    }

    /// By Zipf's law, as in prose.
    fn word(&mut self) -> &'static str {
        WORDS[(WORDS.len() as f64).powf(self.rng.f64()) as usize - 1]
    }

    /// One of the rarer words, as a question is about.
    pub fn topic(&mut self) -> &'static str {
        WORDS[self.rng.usize(WORDS.len() / 2..WORDS.len())]
    }

    fn prose(&mut self, sentences: std::ops::Range<usize>) -> String {
        let mut text = String::new();
        for _ in 0..self.rng.usize(sentences) {
            let words: Vec<_> = (0..self.rng.usize(6..22)).map(|_| self.word()).collect();
            let sentence = words.join(" ");
            text += &format!("{}{}. ", sentence[..1].to_uppercase(), &sentence[1..]);
        }
        text
    }

    fn row(&mut self) -> Value {
        let (month, day, second) = (self.rng.u8(1..13), self.rng.u8(1..29), self.rng.u32(..86_400));
        json!({
            "id": format!("{:08x}", self.rng.u32(..)),
            "status": self.rng.choice(["open", "pending", "shipped", "closed"]),
            "owner": format!("{}.{}@example.com", self.word(), self.word()),
            "amount": f64::from(self.rng.u32(..100_000)) / 100.0,
            "updated_at": format!("2025-{month:02}-{day:02}T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60),
            "note": self.prose(1..3),
        })
    }

    fn message(&self, author: &str, part: Value) -> Event {
        let role = if author == "user" { "user" } else { "model" };
        let payload = json!({"author": author, "invocation_id": self.invocation, "content": {"role": role, "parts": [part]}});
        Event::new(Event::JSON, payload.to_string()).author(author).invocation(&self.invocation)
    }
}

impl Iterator for Workload {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let event = match self.count % EVENTS_PER_TURN {
            0 => {
                self.invocation = random_id(&mut self.rng);
                let text = self.prose(1..9);
                self.message("user", json!({"text": text}))
            }
            1 => {
                self.call = (random_id(&mut self.rng), self.rng.choice(TOOLS)?);
                let arguments = json!({"query": self.prose(1..2), "limit": self.rng.u8(5..50)});
                let (id, tool) = &self.call;
                let part = json!({"function_call": {"id": id, "name": tool, "args": arguments}});
                self.message("agent", part).call(Call::new(id, *tool))
            }
            2 => {
                let rows: Vec<_> = (0..self.rng.usize(2..26)).map(|_| self.row()).collect();
                let (id, tool) = &self.call;
                let part = json!({"function_response": {"id": id, "name": tool, "response": {"rows": rows}}});
                self.message("agent", part).result(id)
            }
            _ => {
                let text = self.prose(4..40);
                self.message("agent", json!({"text": text}))
                    .set("turns", self.count / EVENTS_PER_TURN + 1)
            }
        };
        self.count += 1;
        Some(event.id(random_id(&mut self.rng)))
    }
}

fn random_id(rng: &mut Rng) -> String {
    uuid::Uuid::from_u128(rng.u128(..)).to_string()
}

/// Events made beforehand and given fresh ids, so that making them is no part of a timed loop.
pub struct Pool(Vec<Event>);

impl Pool {
    pub fn new() -> Self {
        Self(Workload::new(1).take(8192).collect())
    }

    pub fn events(&self, seed: u64) -> impl Iterator<Item = Event> {
        let (mut rng, mut invocation) = (Rng::with_seed(seed), String::new());
        let start = rng.usize(..self.0.len() / EVENTS_PER_TURN) * EVENTS_PER_TURN;
        (start..).map(move |index| {
            if index % EVENTS_PER_TURN == 0 {
                invocation = random_id(&mut rng);
            }
            self.0[index % self.0.len()].clone().id(random_id(&mut rng)).invocation(&invocation)
        })
    }
}

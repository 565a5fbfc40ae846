//! One window as the calls that it takes: one for each branch of agents, and several where a
//! branch is too large for one. The answers to those are then summarized in their turn.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;

use super::branches;
use crate::render::passage::{Passage, Purpose};
use crate::render::tokens::BYTES_PER_TOKEN;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::refusal::{self, Refusal};

/// The most that a model is given in one call, unless `window_tokens` says otherwise.
const CALL_TOKENS: u64 = 64_000;
const CALL_MIN_BYTES: usize = 512;
/// The summary of a window that holds only state changes and bookkeeping.
const NOTHING: &str = "(Nothing was said in this part of the conversation.)";

pub(crate) struct Pieces {
    /// The branches that wait for answers. The first is being asked about.
    waiting: VecDeque<Section>,
    written: BTreeMap<String, String>,
    /// The bytes that one call may be given. Only a model has such a limit.
    room: Option<usize>,
}

#[derive(Default)]
struct Section {
    branch: String,
    pieces: VecDeque<Vec<Passage>>,
    /// The answers to the pieces of this round.
    answers: Vec<String>,
    /// The answers of the round before, which this round is to merge.
    earlier: Vec<String>,
    longest_absorbed: usize,
}

impl Pieces {
    /// For a function or a command, which reads the plan itself, or one plan for each branch.
    pub fn whole(plan: &Plan) -> Self {
        let sections = branches::of(plan, usize::MAX);
        if sections.keys().any(|branch| !branch.is_empty()) {
            return Self::whole_branches(sections);
        }
        let longest_absorbed =
            plan.absorbs.iter().map(|summary| summary.text.len()).max().unwrap_or(0);
        let section =
            Section { pieces: [Vec::new()].into(), longest_absorbed, ..Section::default() };
        Self { waiting: [section].into(), written: BTreeMap::new(), room: None }
    }

    fn whole_branches(sections: BTreeMap<String, Vec<Passage>>) -> Self {
        let (mut waiting, mut written) = (VecDeque::new(), BTreeMap::new());
        for (branch, passages) in sections {
            if passages.iter().any(|passage| passage.purpose == Purpose::Event) {
                let longest_absorbed = longest_summary(&passages);
                let pieces = [passages].into();
                waiting.push_back(Section {
                    branch,
                    pieces,
                    longest_absorbed,
                    ..Section::default()
                });
                continue;
            }
            // A plan is never without events, so the summaries of a silent branch stay as they are.
            let summaries = passages.iter().filter(|passage| passage.purpose == Purpose::Summary);
            let text = Vec::from_iter(summaries.map(|summary| summary.text.as_str())).join("\n\n");
            if !text.is_empty() {
                written.insert(branch, text);
            }
        }
        Self { waiting, written, room: None }
    }

    /// The plan to give a function or a command next, where that is not the window's own.
    pub fn narrowed(&self, plan: &Plan) -> Option<Plan> {
        let passages = self.current().filter(|it| self.room.is_none() && !it.is_empty())?;
        Some(branches::narrow(plan, &self.waiting.front()?.branch, passages))
    }

    /// For a model.
    pub fn of(plan: &Plan) -> Self {
        let tokens = usize::try_from(plan.ticket.window_tokens().unwrap_or(CALL_TOKENS))
            .unwrap_or(usize::MAX);
        let room = tokens.saturating_mul(BYTES_PER_TOKEN).max(CALL_MIN_BYTES);
        let (mut waiting, mut written) = (VecDeque::new(), BTreeMap::new());
        for (branch, passages) in branches::of(plan, room / 4) {
            match Vec::from_iter(passages.iter().filter(|it| it.purpose != Purpose::Context))[..] {
                [] => {}
                [only] if only.purpose == Purpose::Summary => {
                    drop(written.insert(branch, only.text.clone()))
                }
                _ => {
                    let longest_absorbed = longest_summary(&passages);
                    waiting.push_back(Section {
                        branch,
                        pieces: split(passages, room),
                        longest_absorbed,
                        ..Section::default()
                    });
                }
            }
        }
        Self { waiting, written, room: Some(room) }
    }

    /// What the next call is about, or `None` when all are answered.
    pub fn current(&self) -> Option<&[Passage]> {
        Some(self.waiting.front()?.pieces.front()?)
    }

    pub fn answer(&mut self, answer: String) -> Result<(), Refusal> {
        let Some(section) = self.waiting.front_mut() else { return Ok(()) };
        if let Some(text) = section.take(answer, self.room)? {
            refusal::check_roll_up(&text, section.longest_absorbed)?;
            self.written.insert(take(&mut section.branch), text);
            self.waiting.pop_front();
        }
        Ok(())
    }

    /// The summary's text, and its parts by branch.
    pub fn finish(self) -> (String, BTreeMap<String, String>) {
        if self.written.is_empty() {
            (NOTHING.to_owned(), self.written)
        } else {
            branches::join(self.written)
        }
    }
}

impl Section {
    /// Takes the answer to the first piece. Gives the branch's summary once that is complete.
    fn take(&mut self, answer: String, room: Option<usize>) -> Result<Option<String>, Refusal> {
        let piece = self.pieces.pop_front().unwrap_or_default();
        refusal::check_not_empty(&answer)?;
        let Some(room) = room else { return Ok(Some(answer)) };
        refusal::check_not_runaway(&answer, piece.iter().map(Passage::size).sum())?;
        match refusal::check_roll_up(&answer, longest_summary(&piece)) {
            // A merge that goes wrong costs only space: its parts are kept side by side.
            Err(_) if !self.earlier.is_empty() => return Ok(Some(self.earlier.join("\n\n"))),
            checked => checked?,
        }
        self.answers.push(answer);
        if !self.pieces.is_empty() {
            return Ok(None);
        }

        let answers = take(&mut self.answers);
        let passages = Vec::from_iter(answers.iter().map(|text| Passage::of_summary(text)));
        // Where no two answers fit one call, a larger call beats a summary that only ever grows.
        let mut tries =
            [room, room.saturating_mul(2)].into_iter().map(|room| split(passages.clone(), room));
        // Each round has fewer calls than the one before, so this ends.
        let Some(merges) = tries.find(|merges| merges.len() < answers.len()) else {
            return Ok(Some(answers.join("\n\n")));
        };
        (self.pieces, self.earlier) = (merges, answers);
        Ok(None)
    }
}

fn longest_summary(passages: &[Passage]) -> usize {
    let summaries = passages.iter().filter(|passage| passage.purpose == Purpose::Summary);
    summaries.map(|summary| summary.text.len()).max().unwrap_or(0)
}

/// Pieces of at most about `room` bytes. Only a passage that no piece could hold is divided.
fn split(passages: Vec<Passage>, room: usize) -> VecDeque<Vec<Passage>> {
    let (mut pieces, mut piece, mut used) = (VecDeque::new(), Vec::new(), 0);
    for part in passages.into_iter().flat_map(|passage| passage.divide(room)) {
        if used + part.size() > room && used > 0 {
            pieces.push_back(take(&mut piece));
            used = 0;
        }
        used += part.size();
        piece.push(part);
    }
    pieces.push_back(piece);
    pieces.retain(|piece| piece.iter().any(|passage| passage.purpose != Purpose::Context));
    pieces
}

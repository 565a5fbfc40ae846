//! Where a window ends, so that tool calls stay with their results.

use std::collections::HashMap;

use crate::types::event::LoggedEvent;

/// How many of a run of live events to put before the cut: at most `latest`, at least `earliest`.
///
/// It is the latest cut that parts the fewest calls from their results. A call with no result yet
/// parts nothing, so it never holds a compaction up.
pub(super) fn choose(events: &[LoggedEvent], earliest: usize, latest: usize) -> usize {
    // How the number of parted pairs changes as the cut moves past each event.
    let mut change = vec![0_isize; events.len()];
    let mut calls = HashMap::new();
    for (index, event) in events.iter().enumerate() {
        for call in event.results.iter().filter_map(|result| calls.get(&result.id)) {
            change[*call] += 1;
            change[index] -= 1;
        }
        calls.extend(event.calls.iter().map(|call| (&call.id, index)));
    }
    let mut parted = vec![0];
    parted.extend(change.iter().scan(0, |sum, change| {
        *sum += change;
        Some(*sum)
    }));
    (earliest..=latest).rev().min_by_key(|cut| parted[*cut]).unwrap_or(latest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::event::Event;

    /// `A` calls, `a` answers it, and `.` does neither.
    fn run(script: &str) -> Vec<LoggedEvent> {
        let events = script.chars().map(|c| match c {
            'A'..='Z' => Event::default().call(c.to_ascii_lowercase()),
            'a'..='z' => Event::default().result(c),
            _ => Event::default(),
        });
        events.map(|event| LoggedEvent::from_record(0, event.to_record())).collect()
    }

    #[test]
    fn the_cut_moves_before_a_call_whose_result_is_retained() {
        assert_eq!(choose(&run("..AB.ab."), 0, 5), 2);
    }

    #[test]
    fn an_unanswered_call_does_not_move_the_cut() {
        assert_eq!(choose(&run("..A....."), 0, 5), 5);
    }

    #[test]
    fn a_call_out_of_reach_is_parted_and_a_nearer_one_is_not() {
        assert_eq!(choose(&run("A...B.ab"), 2, 5), 4);
    }

    #[test]
    fn a_result_belongs_to_the_latest_call_with_its_id() {
        assert_eq!(choose(&run("A...A.a."), 0, 5), 4);
    }
}

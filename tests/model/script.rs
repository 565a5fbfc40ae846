//! Makes operations concrete, with few enough names that they keep running into each other.

use std::time::{Duration, SystemTime};

use longlog::{
    Append, Call, CallResult, Checkpoint, CompactionPolicy, Edit, Entry, Epoch, Event, Expiry,
    Json, Lease, NewSession, Point, Read, Seq, SessionKey, StateDelta, Step, TokenUsage,
};

use super::command::{Command, Import, Planned};
use super::op::{self, Change, Item, Kind, Move, Ownership, Rare, Rarest, Retry, Role, Sketch};
use super::session::Session;
use super::{Model, Op};

pub const SESSIONS: [(&str, &str, &str); 5] = [
    ("shop", "ann", "a"),
    ("shop", "ann", "b"),
    ("shop", "ann", "c/\0é"),
    ("shop", "bob", "a"),
    ("mail", "ann", "a"),
];
const KEYS: [&str; 6] = ["x", "y", "z", "user:u", "app:a", "temp:t"];

/// What the caller remembers between operations. No crash takes this back.
#[derive(Clone, Debug, Default)]
pub struct Script {
    serial: u64,
    appends: Vec<(SessionKey, Append)>,
    plans: Vec<Planned>,
}

impl Script {
    pub fn command(&mut self, op: &Op, model: &Model, now: SystemTime) -> Command {
        // Three operations in four go to the first session, so that its history grows deep.
        let key = SessionKey::from(SESSIONS[usize::from(op.session % 16).saturating_sub(11)]);
        let absent = Session::default();
        let session = model.sessions.get(&key);
        let command = match (&op.kind, session) {
            (Kind::Rare(rare), _) => self.rare(rare, key, session.unwrap_or(&absent)),
            (_, None) => {
                let new = NewSession::default().keep_history(op.session / 16 % 3 == 1);
                Command::Create { key, new, serial: self.next() }
            }
            (kind, Some(session)) => self.common(kind, key, session),
        };
        match command {
            Command::Append { ref key, ref append } => {
                self.appends.push((key.clone(), append.clone()));
                command
            }
            // A crash may leave any subset of a sweep's commits, and each is a candidate.
            Command::Expire(mut expiry) => {
                expiry.dry_run |= model.sweep(&expiry, now + Command::BRIEF).len() > 5;
                Command::Expire(expiry)
            }
            command => command,
        }
    }

    fn common(&mut self, kind: &Kind, key: SessionKey, session: &Session) -> Command {
        let expecting = |mut append: Append, expect: &op::Expect| {
            append.expected = expect.map(|age| Seq(age.of(session.last_seq())));
            append
        };
        let epoch = |id: &str, age: &op::Age| {
            Epoch(age.of(session.runs.get(id).map_or(0, |run| run.epoch)))
        };
        match kind {
            Kind::Turn { events, last } => Command::Append { key, append: self.turn(events, last) },
            Kind::Say { invocation, events, expect } => {
                let id = (invocation % 8 != 7).then(|| self.invocation(session, *invocation));
                let events = events.iter().map(|sketch| self.event(sketch, id.as_deref()));
                Command::Append { key, append: expecting(events.collect(), expect) }
            }
            Kind::Work { invocation, epoch: age, entries, expect } => {
                let id = self.invocation(session, *invocation);
                let mut append = Append::under(&Lease::new(&id, epoch(&id, age)));
                for item in entries {
                    append = match item {
                        Item::Event(sketch) => append.event(self.event(sketch, Some(&id))),
                        Item::Checkpoint(made) => append.checkpoint(self.save(&id, step(made))),
                    };
                }
                Command::Append { key, append: expecting(append, expect) }
            }
            Kind::Own { invocation, action } => {
                let id = self.invocation(session, *invocation);
                let lease = |age| Lease::new(&id, epoch(&id, age));
                match action {
                    Ownership::Resume => Command::Claim { key, id, from: None },
                    Ownership::TakeOver(age) => {
                        Command::Claim { key, from: Some(epoch(&id, age)), id }
                    }
                    Ownership::Renew(age) => Command::Hold { key, lease: lease(age), renew: true },
                    Ownership::Release(age) => {
                        Command::Hold { key, lease: lease(age), renew: false }
                    }
                    Ownership::Abandon => Command::Abandon { key, id },
                }
            }
            Kind::Compact { policy: drawn } => Command::Compact { key, policy: policy(drawn) },
            Kind::Step(step) => self.step(step, key, session),
            Kind::Rare(rare) => self.rare(rare, key, session),
        }
    }

    fn step(&mut self, step: &op::Step, key: SessionKey, session: &Session) -> Command {
        match step {
            op::Step::Begin { invocation } => {
                let id = self.invocation(session, *invocation);
                Command::Append { key, append: self.save(&id, Step::Began).into() }
            }
            op::Step::Plan { policy: drawn } => {
                let (policy, ticket) = (policy(drawn), Default::default());
                let window = session.plan(&policy);
                let planned = Planned { key, policy, window, ticket, serial: self.next() };
                self.plans.push(planned.clone());
                Command::Plan(planned)
            }
            op::Step::Commit { plan } => {
                self.plans.retain(|planned| planned.ticket.get().is_some());
                recent(&self.plans, plan % 2).cloned().map_or(Command::Reopen, Command::Commit)
            }
            op::Step::Retry { append, how } => self.retry(append % 12, how, key),
            op::Step::Rewind { to } => Command::Rewind { key, before: self.point(session, to) },
            op::Step::Search { back, anew } => {
                let record = recent(&session.log, *back).filter(|it| !it.given.id.is_empty());
                let id = record.map_or("unknown", |record| &record.given.id).to_owned();
                Command::Search { key, id, anew: *anew }
            }
            op::Step::Read { from, to, tail, limit, backward } => {
                let within = |n: &Option<u8>| n.map(|n| u64::from(n) % (session.last_seq() + 3));
                let mut read = Read::all();
                (read.from, read.to) = (within(from).map(Seq), within(to).map(Seq));
                (read.tail, read.limit, read.backward) = (within(tail), within(limit), *backward);
                Command::Read { key, read }
            }
        }
    }

    fn retry(&mut self, pick: u8, how: &Retry, elsewhere: SessionKey) -> Command {
        let Some((mut key, mut append)) = recent(&self.appends, pick).cloned() else {
            return Command::Reopen;
        };
        match (how, append.entries.last_mut()) {
            (Retry::WithNewEvent(sketch), _) => append = append.event(self.event(sketch, None)),
            (Retry::WithOtherContent, Some(Entry::Event(event))) => event.author.push('!'),
            (Retry::Elsewhere, _) => key = elsewhere,
            _ => {}
        }
        Command::Append { key, append }
    }

    fn rare(&mut self, rare: &Rare, key: SessionKey, session: &Session) -> Command {
        match rare {
            Rare::Create { start } => {
                Command::Create { key, new: new_session(start), serial: self.next() }
            }
            Rare::Mark { to, change } => {
                let mut marker = Event::text("user", "undo").id(format!("e{}", self.next()));
                (marker.rewind, marker.state_delta) =
                    (Some(self.point(session, to)), delta([change]));
                Command::Append { key, append: marker.invocation(self.new_invocation()).into() }
            }
            Rare::Fork { child, at } => {
                let before = at.as_ref().map(|at| self.point(session, at));
                let id = SESSIONS[usize::from(child % 3)].2.to_owned();
                Command::Fork { key, id, before, serial: self.next() }
            }
            Rare::Prune => Command::Prune { key },
            Rare::Redact { back } => match recent(&session.log, *back) {
                // Where state values go is a matter for the tests of behaviour.
                Some(it)
                    if it.given.state_delta.is_empty() && it.rewinds_to.is_none() && !it.pruned =>
                {
                    Command::Redact { key, seq: it.seq }
                }
                _ => Command::Reopen,
            },
            Rare::Edit { details, keep_history } => {
                let mut edit = edit(details);
                edit.keep_history = *keep_history;
                Command::Edit { key, edit }
            }
            Rare::Wait { seconds: count } => Command::Wait(seconds(*count)),
            Rare::Reopen => Command::Reopen,
            Rare::Rarest(rarest) => self.rarest(rarest, key),
        }
    }

    fn rarest(&mut self, rarest: &Rarest, key: SessionKey) -> Command {
        match rarest {
            Rarest::Delete => Command::Delete { key },
            Rarest::Erase { whole_user } => Command::Erase { key, whole_user: *whole_user },
            Rarest::Expire { default_ttl, abandon_after, dry_run } => {
                let mut expiry = Expiry::default();
                expiry.default_ttl = default_ttl.map(seconds);
                (expiry.abandon_after, expiry.dry_run) = (abandon_after.map(seconds), *dry_run);
                Command::Expire(expiry)
            }
            Rarest::Import { start, events, last, state, publish } => Command::Import(Import {
                key,
                new: new_session(start),
                append: self.turn(events, last),
                state: state
                    .as_ref()
                    .map(|it| [(name(&KEYS[..3], it.key), value(it.value))].into()),
                publish: *publish,
                serial: self.next(),
            }),
            Rarest::Seed { change } => Command::Seed { key, state: delta([change]) },
            Rarest::Flood { pattern } => {
                let id = self.new_invocation();
                // The store remembers only so many standing events.
                let plain =
                    pattern.iter().map(|it| Sketch { extras: it.extras << 1 >> 1, ..it.clone() });
                let events = plain.cycle().take(300).map(|it| self.event(&it, Some(&id)));
                Command::Append { key, append: events.collect() }
            }
        }
    }

    fn turn(&mut self, events: &[Sketch], last: &Move) -> Append {
        let id = self.new_invocation();
        let mut append = Append::from(self.save(&id, Step::Began));
        for sketch in events {
            append = append.event(self.event(sketch, Some(&id)));
        }
        let last = match last {
            Move::Save(_) | Move::FinishAgent(_) => Step::Completed,
            last => step(last),
        };
        append.checkpoint(self.save(&id, last))
    }

    fn event(&mut self, sketch: &Sketch, invocation: Option<&str>) -> Event {
        let id = format!("e{}", self.next());
        let [author, scope, anchor, usage, time] =
            [0, 3, 6, 9, 12].map(|at| sketch.extras >> at & 7);
        let mut event = Event::text(if author < 5 { "agent" } else { "user" }, &id).id(id);
        event.invocation_id = invocation.map(str::to_owned);
        event.state_delta = delta(&sketch.change);
        // Each invocation has one isolated task, which a result of the same name ends.
        let task = format!("task-{}", invocation.unwrap_or_default());
        event.scope = (scope == 7).then(|| task.clone());
        event.anchors.extend((anchor > 5).then(|| format!("anchor{anchor}")));
        event.usage = (usage > 5).then(|| TokenUsage::new(u64::from(usage) * 7, 3));
        event.key = (usage % 3 == 1).then(|| "k".repeat(usize::from(time % 3)));
        event.timestamp = (time > 5).then(|| f64::from(time) / 3.0);
        // Under the small memory budget of the power cuts, such a record has a file of its own.
        if (time, anchor) == (1, 1) {
            event = event.set("large", "-".repeat(5000).as_str());
        }
        let call = |pick| name(&["c0", "c1", "c2", &task], pick);
        match sketch.role {
            Role::Text if sketch.extras >> 15 == 1 && event.scope.is_none() => {
                event.standing(format!("key{}", anchor % 2))
            }
            Role::Text => event,
            Role::Call { id, long_running: false } => event.call(call(id)),
            Role::Call { id, .. } => event.call(Call::new(call(id), "ask").long_running()),
            Role::TwoCalls { id } => event.call(call(id)).call(call(id ^ 1)),
            Role::Result { id } => event.result(call(id)),
            Role::Interim { id } => event.result(CallResult::interim(call(id))),
            Role::ResultAndCall { id } => event.result(call(id)).call(call(id / 4)),
        }
    }

    fn save(&mut self, invocation: &str, step: Step) -> Checkpoint {
        Checkpoint::new(invocation, step).id(format!("k{}", self.next()))
    }

    /// Most often an unfinished one; else any recent one, or a new one.
    fn invocation(&mut self, session: &Session, pick: u8) -> String {
        let runs = session.runs.iter().filter(|(_, run)| pick % 8 > 3 || run.is_unfinished());
        let ids: Vec<_> = runs.map(|(id, _)| id).filter(|_| pick % 8 != 6).collect();
        recent(&ids, pick / 8 % 4).map_or_else(|| self.new_invocation(), |id| (*id).clone())
    }

    fn new_invocation(&mut self) -> String {
        format!("i{:06}", self.next())
    }

    fn point(&mut self, session: &Session, target: &op::Target) -> Point {
        let back = |count: &u8| (session.last_seq() + 1).saturating_sub(u64::from(count % 12));
        match target {
            op::Target::Seq(count) => Point::Seq(Seq(back(count))),
            op::Target::Event(count) => {
                let record = session.log.iter().find(|record| record.seq == back(count));
                let id = record.map(|record| record.given.id.clone()).filter(|id| !id.is_empty());
                Point::Event(id.unwrap_or_else(|| "unknown".to_owned()))
            }
            op::Target::Invocation(pick) => Point::Invocation(self.invocation(session, *pick)),
        }
    }

    fn next(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

fn recent<T>(items: &[T], pick: u8) -> Option<&T> {
    items.iter().rev().cycle().nth(pick.into())
}

fn name(names: &[&str], pick: u8) -> String {
    names[usize::from(pick) % names.len()].to_owned()
}

fn seconds(count: u8) -> Duration {
    Duration::from_secs(u64::from(count % 64))
}

fn value(pick: u8) -> Json {
    if pick % 8 == 6 { Json::null() } else { u32::from(pick % 8).into() }
}

fn delta<'a>(changes: impl IntoIterator<Item = &'a Change>) -> StateDelta {
    let change = |it: &Change| (name(&KEYS, it.key), (it.value % 8 != 7).then(|| value(it.value)));
    changes.into_iter().map(change).collect()
}

fn step(made: &Move) -> Step {
    let (agent, call) = (|pick| name(&["a0", "a1"], pick), |pick| name(&["c0", "c1"], pick));
    match *made {
        Move::Save(n) => Step::AgentSaved { agent: agent(n), state: value(n / 2) },
        Move::FinishAgent(n) => Step::AgentFinished { agent: agent(n) },
        Move::StartCall(n) => {
            Step::CallStarted { call: call(n), tool: "tool".into(), arguments: value(n / 2) }
        }
        Move::FinishCall(n) => Step::CallFinished { call: call(n), result: value(n / 2) },
        Move::Pause => Step::Paused { reason: "approval".into() },
        Move::Complete => Step::Completed,
        Move::Fail => Step::Failed { reason: "broken".into() },
    }
}

fn policy(drawn: &op::Policy) -> CompactionPolicy {
    let mut policy = CompactionPolicy::default();
    policy.compaction_interval = usize::from(drawn.interval % 3) + 1;
    policy.overlap_size = usize::from(drawn.overlap % 4);
    policy.event_retention_size = usize::from(drawn.retention % 7);
    policy.token_threshold = drawn.tokens.map(|tokens| u64::from(tokens % 80) + 1);
    policy.max_summaries = usize::from(drawn.summaries % 4) + 1;
    policy
}

fn new_session(start: &op::Start) -> NewSession {
    let new = NewSession::default().keep_history(start.keep_history);
    new.state(delta(&start.state)).details(edit(&start.details))
}

fn edit(details: &op::Details) -> Edit {
    let mut edit = Edit::default();
    edit.title = details.title.map(|title| title.map(|n| format!("title {n}")));
    edit.ttl = details.ttl.map(|ttl| ttl.map(seconds));
    edit.labels.extend(details.label.map(|(is_team, value)| {
        let name = if is_team { "team" } else { "urgent" };
        (name.to_owned(), value.map(|value| value.to_string()))
    }));
    edit
}

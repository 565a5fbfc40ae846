//! Runs arbitrary operations, damages the files, and requires the right answer or an error.

use std::collections::BTreeMap;

use arbitrary::Arbitrary;
use longlog::{Error, Store};

use super::disk::{Disk, Synced};
use super::driver::{Driver, Failure, ITEM_BYTES, items, recovered_state, verify};
use super::image::{Image, Rot};
use super::model::{Mismatch, Model, Op};

#[derive(Arbitrary, Debug)]
struct Plan {
    ending: Ending,
    /// Each is tried on its own copy of the files, and the last two together as well.
    damage: [(u8, Rot); 4],
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Ending {
    Closed,
    Killed,
    PowerCut { seed: u8 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    RightAnswer,
    /// Commits that the guard had not yet vouched for were dropped, after a power cut.
    LastSecondLost,
    ErrorOnRead,
    RefusedThenRepaired,
    RefusedBeyondRepair,
}

pub type Verdicts = BTreeMap<Verdict, u64>;

pub fn run(input: &[u8], verdicts: &mut Verdicts) -> Result<(), Failure> {
    let Some(plan) = items::<Plan>(input).next() else { return Ok(()) };
    let (mut driver, disk) = (Driver::new(input), Disk::new());
    let mut store = driver.open(disk.store())?;
    // Every state that the store has been in, and the first that the guard's syncs do not rule out.
    let (mut history, mut guarded) = (vec![Model::default()], 0);
    for (flush, op) in items::<(u8, Op)>(input.get(ITEM_BYTES..).unwrap_or_default()) {
        let (guard_syncs, acknowledged) = (disk.count(Synced::Guard), history.len() - 1);
        let command = driver.prepare(&op);
        history.extend(driver.candidates(&command).into_iter().skip(1));
        driver.run_at(&command, &mut store, disk.store())?;
        if flush % 32 == 31 {
            store.vacuum()?;
        }
        if disk.count(Synced::Guard) > guard_syncs {
            guarded = acknowledged;
        }
    }
    history.push(driver.model.clone());
    let (image, oldest_allowed) = match plan.ending {
        Ending::Closed => store.close().map(|()| (disk.image(), history.len() - 1))?,
        Ending::Killed => (disk.image(), history.len() - 1),
        Ending::PowerCut { seed } => (disk.power_cut(seed.into()).image, guarded),
    };
    drop(store);

    // Damage to these can pass for a torn write, so they are chosen more often.
    let journal = image.files().keys().filter(|path| path.starts_with("store/journal"));
    let logs = Vec::from_iter(journal.cloned().chain([image.find("MANIFEST")]));
    let files = Vec::from_iter(image.files().keys().chain(logs.iter().cycle().take(11)));
    for damage in plan.damage.chunks(1).chain([&plan.damage[2..]]) {
        let mut rotten = image.clone();
        let damage: Vec<_> = damage
            .iter()
            .map(|(file, rot)| (files[usize::from(*file) % files.len()], *rot))
            .collect();
        damage.iter().for_each(|(path, rot)| rotten.rot(path, *rot));
        // Rot in the guard's newer slot, and in the journal too, looks like a power cut.
        let is_unguarded =
            damage.len() > 1 && damage.iter().any(|(path, _)| path.ends_with("GUARD"));
        let oldest_allowed = match plan.ending {
            Ending::Killed if is_unguarded => guarded,
            _ => oldest_allowed,
        };
        let verdict = judge(&driver, &rotten, &history, oldest_allowed)
            .map_err(|failure| format!("{failure}\nafter {damage:?} in {image:?}"))?;
        *verdicts.entry(verdict).or_default() += 1;
    }
    Ok(())
}

fn judge(
    driver: &Driver,
    image: &Image,
    history: &[Model],
    oldest_allowed: usize,
) -> Result<Verdict, Failure> {
    let disk = Disk::holding(image);
    match driver.open(disk.store()) {
        Ok(store) => match recovered_state(&store, &history[history.len() - 1..]) {
            Ok(_) => Ok(Verdict::RightAnswer),
            Err(Mismatch::Failed(Error::Corrupt { .. })) => Ok(Verdict::ErrorOnRead),
            Err(_) => match recovered_state(&store, &history[oldest_allowed..]) {
                Ok(_) => Ok(Verdict::LastSecondLost),
                Err(Mismatch::Failed(Error::Corrupt { .. })) => Ok(Verdict::ErrorOnRead),
                Err(mismatch) => Err(mismatch.into()),
            },
        },
        // A flipped bit can turn the format's number into a higher one.
        Err(Error::Corrupt { .. } | Error::NewerFormat { .. }) if disk.image() == *image => {
            match Store::repair(disk.store()) {
                Ok(repair) => {
                    let oldest = if repair.commits_lost == Some(0) { oldest_allowed } else { 0 };
                    let store = driver.open(disk.store())?;
                    recovered_state(&store, &history[oldest..])?;
                    verify(&store)?;
                    Ok(Verdict::RefusedThenRepaired)
                }
                Err(Error::Corrupt { .. } | Error::NewerFormat { .. })
                    if disk.image() == *image =>
                {
                    Ok(Verdict::RefusedBeyondRepair)
                }
                Err(error) => Err(format!("repair: {error}, leaving {:?}", disk.image()).into()),
            }
        }
        Err(error) => Err(format!("{error}, leaving {:?}", disk.image()).into()),
    }
}

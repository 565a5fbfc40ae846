//! Runs arbitrary operations between power cuts, and compares each recovery with the model.

use std::collections::BTreeMap;

use arbitrary::Arbitrary;
use longlog::{Error, Store};

use super::disk::{Cut, Disk, Synced, Syncs};
use super::driver::{Driver, Failure, items, recovered_state, verify};
use super::image::Image;
use super::model::{Command, Model, Op};

#[derive(Arbitrary, Debug)]
struct Step {
    /// Chooses what happens before the operation.
    accident: u8,
    fuse: Fuse,
    op: Op,
}

/// When the power goes.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Fuse {
    syncs: u8,
    /// Whether it goes again during recovery, and at which sync.
    again: u8,
    seed: u16,
}

/// What runs have been through. A cycle is one power cut, and one recovery that was checked.
#[derive(Debug, Default)]
pub struct Faults {
    pub cycles: u64,
    /// By the sync that the cut interrupted; `None` is between two calls.
    pub cuts: BTreeMap<Option<Synced>, u64>,
    pub torn: u64,
    pub during_creation: u64,
    pub during_recovery: u64,
    pub failed_syncs: u64,
}

struct Machine<'a> {
    store: Store,
    disk: Disk,
    driver: Driver,
    armed: Option<Fuse>,
    syncs: Syncs,
    faults: &'a mut Faults,
}

/// `syncs` is how the disk behaves once the store is open. Unless they work, this must fail.
pub fn run(input: &[u8], syncs: Syncs, faults: &mut Faults) -> Result<(), Failure> {
    let mut steps = items::<Step>(input);
    let Some(Step { fuse, .. }) = steps.next() else { return Ok(()) };
    let mut driver = Driver::new(input);
    let (store, disk) = boot(&mut driver, Image::default(), &[Model::default()], fuse, faults)?;
    disk.set_syncs(syncs);
    let mut machine = Machine { store, disk, driver, armed: None, syncs, faults };
    steps.try_for_each(|step| machine.step(&step))?;
    machine.cut_between_calls(Fuse { again: 1, ..fuse })?;
    verify(&machine.store)
}

impl Machine<'_> {
    fn step(&mut self, Step { op, accident, fuse }: &Step) -> Result<(), Failure> {
        let command = self.driver.prepare(op);
        match (accident % 32, self.armed) {
            (0..=1, _) => {
                self.arm(Fuse { syncs: fuse.syncs % 24, ..*fuse });
                self.store.vacuum()?;
                let unchanged = [self.driver.model.clone()];
                self.recover_if_cut(&unchanged)?;
            }
            (2, None) if matches!(command, Command::Append { .. }) => self.fail_sync(&command)?,
            (3..=5, None) => self.cut_between_calls(*fuse)?,
            // Most calls make one sync, and reopening or erasing makes many.
            (6..=27, None) => {
                let is_long = matches!(command, Command::Reopen | Command::Erase { .. });
                self.arm(Fuse { syncs: fuse.syncs % if is_long { 24 } else { 2 }, ..*fuse });
            }
            _ => {}
        }
        let states = self.armed.map(|_| self.driver.candidates(&command));
        self.driver.run_at(&command, &mut self.store, self.disk.store())?;
        if self.recover_if_cut(&states.unwrap_or_default())? {
            // The caller never had its answer, so it asks again.
            self.driver.run(&command, &self.store)?;
        }
        Ok(())
    }

    fn arm(&mut self, fuse: Fuse) {
        self.disk.cut_power_after(fuse.syncs.into(), fuse.seed.into());
        self.armed = Some(fuse);
    }

    /// Makes an append fail in its sync. Repeating it, as the step goes on to do, stores it once.
    fn fail_sync(&mut self, append: &Command) -> Result<(), Failure> {
        let states = self.driver.candidates(append);
        self.disk.set_syncs(Syncs::FailOn(std::thread::current().id()));
        let outcome = append.run(&self.store);
        self.disk.set_syncs(self.syncs);
        if let Err(Error::OutcomeUnknown { .. }) = outcome {
            self.faults.failed_syncs += 1;
            self.driver.model.check(&self.store)?;
            self.store.health()?;
            let state = states.into_iter().rfind(|state| state.check(&self.store).is_ok());
            self.driver.model = state.ok_or("a failed sync left a part of its append")?;
        }
        Ok(())
    }

    fn cut_between_calls(&mut self, fuse: Fuse) -> Result<(), Failure> {
        let unchanged = [self.driver.model.clone()];
        self.recover(self.disk.power_cut(fuse.seed.into()), &unchanged, fuse)
    }

    fn recover_if_cut(&mut self, states: &[Model]) -> Result<bool, Failure> {
        let Some((cut, fuse)) = self.disk.take_cut().zip(self.armed) else { return Ok(false) };
        self.recover(cut, states, fuse).map(|()| true)
    }

    fn recover(&mut self, cut: Cut, states: &[Model], fuse: Fuse) -> Result<(), Failure> {
        // This machine is dead, so nothing that it does need be recorded.
        self.disk.set_syncs(Syncs::Lie);
        self.store.close()?;
        self.faults.count(&cut);
        (self.store, self.disk) = boot(&mut self.driver, cut.image, states, fuse, self.faults)?;
        self.disk.set_syncs(self.syncs);
        self.armed = None;
        Ok(())
    }
}

/// Opens the store in an image, and goes on from whichever of `states` it holds.
fn boot(
    driver: &mut Driver,
    image: Image,
    states: &[Model],
    fuse: Fuse,
    faults: &mut Faults,
) -> Result<(Store, Disk), Failure> {
    let disk = Disk::holding(&image);
    if fuse.again.is_multiple_of(4) {
        disk.cut_power_after((fuse.again / 4 % 20).into(), u64::from(fuse.seed) + 1);
    }
    let store = driver.open(disk.store()).map_err(|error| format!("{error}, in {image:?}"))?;
    let cut = disk.disarm();
    driver.model = recovered_state(&store, states).map_err(|how| format!("{how}\nin {image:?}"))?;
    let Some(cut) = cut else { return Ok((store, disk)) };

    store.close()?;
    faults.count(&cut);
    let is_creation = image.files().is_empty();
    *if is_creation { &mut faults.during_creation } else { &mut faults.during_recovery } += 1;
    boot(driver, cut.image, states, Fuse { again: 1, ..fuse }, faults)
}

impl Faults {
    fn count(&mut self, cut: &Cut) {
        self.cycles += 1;
        self.torn += u64::from(cut.torn);
        *self.cuts.entry(cut.before).or_default() += 1;
    }
}

//! Runs a kernel as a GPU may.

use super::counts::{Counts, Likeness, Tally};
use super::decode::{Collective, Dispatch, Routine, Step};
use super::fault::{Cause, Run};
use super::machine::{Machine, Thread};
use super::order::{noise, shuffled};
use crate::source::Span;

/// The lanes that access memory together in a kernel that pins no size.
const USUAL_SUBGROUP_SIZE: u32 = 32;
const FIRST_SAMPLE: usize = 5;

impl Machine<'_> {
    pub(super) fn dispatch(&mut self, dispatch: &Dispatch, host: &[u64], span: Span) -> Run<()> {
        let Dispatch { inst, kernel, routine, .. } = dispatch;
        let Ok(groups @ 1..) = usize::try_from(host[dispatch.groups as usize] as i32) else { return Ok(()) };
        let mut first = Thread::new(routine);
        for (&param, &capture) in routine.params[2..].iter().zip(&dispatch.captures) {
            first.registers[param as usize] = host[capture as usize];
        }
        let mut threads = vec![first; kernel.group_size as usize];
        let no_counts = || Counts::new(*inst, kernel.name.clone());
        let most = self.sampled_groups.map_or(groups, |most| groups.min(most as usize));
        let mut sampled = if most < groups { most.min(FIRST_SAMPLE) } else { groups };
        // A dispatch that runs whole is never skipped, since the host may steer by what it writes.
        let captures = || Likeness::Captures(dispatch.captures.iter().map(|&capture| host[capture as usize]).collect());
        let mut keys = Vec::from_iter((most < groups).then(|| (*inst, groups, captures())));
        loop {
            if let Some((sample, size)) = keys.last().and_then(|key| self.samples.get(key)) {
                (self.tally, sampled) = (Some(Tally::new(sample.clone())), *size);
                break;
            }
            self.tally = self.sampled_groups.map(|_| Tally::new(no_counts()));
            let (seed, mut work) = (self.draw_seed(), Vec::new());
            self.clock.enter();
            // A sample takes the middle group of each of some equal runs.
            for group in shuffled(sampled, seed).map(|run| (2 * run + 1) * groups / (2 * sampled)) {
                let fuel = self.fuel;
                self.burn(threads.len(), span)?;
                self.group_serial += 1;
                for (invocation, thread) in threads.iter_mut().enumerate() {
                    (thread.next, thread.invocation) = (0, invocation);
                    thread.registers[routine.params[0] as usize] = group as u64;
                    thread.registers[routine.params[1] as usize] = invocation as u64;
                }
                self.clock.begin();
                self.run_group(routine, &mut threads, kernel.subgroup_size.unwrap_or(USUAL_SUBGROUP_SIZE) as usize)?;
                work.extend((sampled < most).then_some(fuel - self.fuel));
            }
            self.clock.leave();
            // A few groups will do if they all take about as long.
            if work.iter().all(|&own| own.abs_diff(work[0]) <= work[0] / 32) {
                break;
            }
            let arithmetic = self.tally.as_ref().map_or(0, |tally| tally.counts.arithmetic);
            keys.push((*inst, groups, Likeness::FirstSample(work, arithmetic)));
            sampled = most;
        }

        if let Some(tally) = self.tally.take() {
            self.samples.extend(keys.into_iter().map(|key| (key, (tally.counts.clone(), sampled))));
            self.counts.entry(*inst).or_insert_with(no_counts).add_dispatch(tally.counts, sampled, groups);
        }
        Ok(())
    }

    /// In the checked mode, a seed that differs from one call to the next.
    fn draw_seed(&mut self) -> Option<u64> {
        self.draws += 1;
        self.options.checked.map(|seed| noise(seed, self.draws))
    }

    fn count(&mut self, add: impl FnOnce(&mut Counts)) {
        if let Some(tally) = &mut self.tally {
            add(&mut tally.counts);
        }
    }

    fn run_group(&mut self, routine: &Routine, threads: &mut [Thread], subgroup_size: usize) -> Run<()> {
        self.count(|counts| counts.invocations += threads.len() as u64);
        loop {
            for subgroup in shuffled(threads.len().div_ceil(subgroup_size), self.draw_seed()) {
                let lanes = threads.chunks_mut(subgroup_size).nth(subgroup).expect("the subgroups were counted");
                self.run_subgroup(routine, lanes)?;
            }
            if let Step::Return = common_stop(routine, threads)? {
                return Ok(());
            }
            self.clock.tick();
            self.count(|counts| counts.barriers += 1);
        }
    }

    /// Runs the lanes up to a barrier or to the end.
    fn run_subgroup(&mut self, routine: &Routine, lanes: &mut [Thread]) -> Run<()> {
        loop {
            for lane in shuffled(lanes.len(), self.draw_seed()) {
                self.clock.invocation = lanes[lane].invocation as u32;
                self.resume(routine, &mut lanes[lane], &[])?;
            }
            if let Some(tally) = &mut self.tally {
                tally.gather_lanes();
            }
            let block = &routine.blocks[lanes[0].next - 1];
            match *common_stop(routine, lanes)? {
                Step::Collective { kind, value, to } => {
                    exchange(kind, lanes, value as usize, to as usize).map_err(|cause| cause.at(block.span))?
                }
                Step::Matrix { op, args, types } => self.matrix(op, args, types, lanes, block)?,
                _ => return Ok(()),
            }
            self.count(|counts| counts.subgroup_operations += lanes.len() as u64);
        }
    }
}

/// The step at which all these threads have stopped, in the same round of each loop.
fn common_stop<'r>(routine: &'r Routine, threads: &[Thread]) -> Run<&'r Step> {
    let first = &threads[0];
    let block = &routine.blocks[first.next - 1];
    let is_level = |thread: &&Thread| {
        let same_round = |&round: &u32| thread.registers[round as usize] == first.registers[round as usize];
        thread.next == first.next && block.rounds.iter().all(same_round)
    };
    match threads.iter().find(|thread| !is_level(thread)) {
        None => Ok(&block.step),
        Some(other) => Err(Cause::Divergent.at(routine.blocks[other.next.min(first.next) - 1].span)),
    }
}

fn exchange(kind: Collective, lanes: &mut [Thread], value: usize, to: usize) -> Result<(), Cause> {
    match kind {
        Collective::Shuffle(source) => {
            for lane in 0..lanes.len() {
                let source = lanes[lane].registers[source as usize];
                let source = lanes.get(source as usize).ok_or(Cause::NoSuchLane(source as i32))?;
                lanes[lane].registers[to] = source.registers[value];
            }
        }
        Collective::Reduce(combine) | Collective::Scan(combine) => {
            let mut total = lanes[0].registers[value];
            lanes[0].registers[to] = total;
            for lane in &mut lanes[1..] {
                total = combine(total, lane.registers[value], 0);
                lane.registers[to] = total;
            }
            if let Collective::Reduce(_) = kind {
                lanes.iter_mut().for_each(|lane| lane.registers[to] = total);
            }
        }
    }
    Ok(())
}

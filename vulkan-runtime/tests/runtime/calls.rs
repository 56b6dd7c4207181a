//! Calls on a device: their values, and what they cost in submissions, recordings and memory.

use std::time::Duration;
use std::{fs, thread};

use tine_vulkan::plan::Operator::*;
use tine_vulkan::plan::{Bundle, GRID_WIDTH, Kernel, Plan, Port, Step, Table};
use tine_vulkan::{
    Argument, Array, Device, DeviceArray, DeviceOptions, Embedded, Error, OnDevice, Pending, Program, Scalar,
    Selection, View,
};

use crate::plans::*;
use crate::{assert_fails, heap, kernels, open, options, spy};

tests![
    transfers_arrays_in_every_layout,
    keeps_the_host_out_of_slow_and_incoherent_memory,
    chains_arrays_between_layouts,
    writes_into_the_callers_arrays,
    refuses_arrays_that_do_not_fit,
    gives_each_result_its_own_memory,
    runs_copies_uploads_and_tables,
    runs_a_long_host_loop_in_pieces,
    loops_on_a_fetched_value,
    folds_a_large_grid,
    reports_a_failed_check_and_recovers,
    awaits_calls_in_any_order,
    repeats_a_call_with_one_submission_and_nothing_new,
    repeats_a_call_without_the_heap,
    chains_calls_without_waiting,
    loads_an_embedded_plan_once_for_each_device,
    refuses_what_is_too_large_before_the_run,
    gives_full_subgroups_of_each_size,
    knows_whether_the_driver_cuts_loops,
    reports_on_kernels_without_running_them,
    selects_devices_and_plans,
    benchmarks_by_kernel,
    survives_a_damaged_or_unwritable_cache,
    holds_memory_steady_under_threads,
];

fn load(plan: Plan) -> Program {
    open(options()).load(plan).unwrap()
}

fn with<'a>(x: impl Into<Argument<'a>>, k: u32) -> [(&'static str, Argument<'a>); 2] {
    [("x", x.into()), ("k", k.into())]
}

#[track_caller]
fn assert_adds(program: &Program, shape: [usize; 2], k: u32) {
    assert!(program.call(&with(&ramp(shape, 0), k)).unwrap() == [ramp(shape, k)], "wrong for {shape:?} and {k}");
}

fn transfers_arrays_in_every_layout() {
    for always_stage in [false, true] {
        let device = open(DeviceOptions { always_stage, ..options() });
        for plan in [add(), padded_add(0), padded_add(1)] {
            let program = device.load(plan).unwrap();
            // The last two take several chunks, which end within rows.
            for shape in [[0, 0], [0, 3], [3, 0], [1, 1], [4, 8], [5, 7], [2203, 1001], [2, 1_100_001]] {
                assert_adds(&program, shape, 5);
            }
        }
        let bytes = Array::from_slice(&[1u8, 2, 3], &[3]).unwrap();
        assert_eq!(device.upload(&bytes).unwrap().download().unwrap(), bytes);
    }
}

fn keeps_the_host_out_of_slow_and_incoherent_memory() {
    use tine_vulkan::ash::vk::MemoryPropertyFlags as Flags;
    let (local, cached) = (Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE | Flags::HOST_CACHED);
    let coherent = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
    let [barred, open_to_host] = [true, false].map(|is_barred| move |flags| spy::MemoryType { flags, is_barred });
    let devices = [
        // A discrete card, which also shows its own memory to the host.
        vec![
            barred(Flags::empty()),
            barred(local),
            barred(coherent),
            open_to_host(coherent | cached),
            barred(local | coherent),
        ],
        // One that shows all of it.
        vec![barred(local | coherent), open_to_host(coherent | cached)],
        // An integrated one, whose memory is cached or coherent but never both.
        vec![barred(local | cached), open_to_host(local | coherent)],
    ];
    for types in devices {
        spy::with_memory(&types, || {
            let device = open(spy::options());
            assert_adds(&device.load(padded_add(1)).unwrap(), [1100, 1001], 5);
            assert_adds(&device.load(add_until()).unwrap(), [2, 3], 4);
            let checked = device.load(checked_add()).unwrap();
            assert_fails(checked.call(&with(&ramp([2, 3], 995), 1)), "index 1000 is out of bounds");
            assert_adds(&checked, [2, 3], 1);
        });
    }
}

fn chains_arrays_between_layouts() {
    let device = open(options());
    let programs = [add(), padded_add(0), padded_add(1)].map(|plan| device.load(plan).unwrap());
    for shape in [[5, 7], [4099, 3], [0, 3]] {
        let mut array = device.upload(&ramp(shape, 0)).unwrap();
        for place in [0, 0, 1, 1, 2, 2, 0, 2, 1, 0] {
            array = programs[place].call_on_device(&with(&array, 1)).unwrap().remove(0);
        }
        assert_eq!(array.to_vec::<u32>().unwrap(), ramp(shape, 10).to_vec::<u32>().unwrap());
    }
}

fn writes_into_the_callers_arrays() {
    let device = open(options());
    let x = ramp([5, 7], 0);
    for (plan, k) in [(add(), 3), (padded_add(1), 3), (add_by_rounds(), 4), (add_until(), 5)] {
        let program = device.load(plan).unwrap();
        for target in [device.upload(&x), program.upload("x", &x)] {
            let mut results = [target.unwrap()];
            program.call_into(&with(&x, k), &mut results).unwrap();
            assert_eq!(results[0].download().unwrap(), ramp([5, 7], k));
        }
    }
}

fn refuses_arrays_that_do_not_fit() {
    let (program, x) = (load(add()), ramp([2, 3], 0));
    let (foreign, floats) = (open(options()).upload(&x).unwrap(), program.device().upload(&[1.0f32][..]).unwrap());
    assert_fails(program.call(&with(&foreign, 1)), "`x` is on another device");
    assert_fails(program.call(&with(&floats, 1)), "`x` has type `u32[n, m]`, but was given `f32[1]`");
    assert_fails(program.call(&with(Argument::shape_only(Scalar::U32, &[2, 3]), 1)), "no contents");
    assert_fails(floats.to_vec::<u32>(), "cannot read `f32[1]` into a slice of `u32`");
    assert_fails(program.upload("k", 1u32), "not an array parameter");
    assert_fails(program.call_into(&with(&x, 1), &mut []), "one array for each result");
    assert_fails(program.call_into(&with(&x, 1), &mut [floats]), "is `f32[1]`, and must be `u32[2, 3]`");
    assert_fails(program.call_into(&with(&x, 1), &mut [foreign]), "on another device");
}

fn gives_each_result_its_own_memory() {
    let mut plan = add();
    plan.signature.results = vec![plan.signature.results[0].clone(); 3];
    plan.outputs = [OUT, OUT, X].map(|buffer| Port { buffer, padded_axis: None }).into();
    let program = load(plan);
    let x = program.upload("x", &ramp([2, 3], 0)).unwrap();
    let mut results = program.call_on_device(&with(&x, 1)).unwrap();
    program.device().load(add()).unwrap().call_into(&with(&x, 7), &mut results[..1]).unwrap();
    program.device().load(add()).unwrap().call_into(&with(&x, 8), &mut results[2..]).unwrap();
    let values: Vec<_> = results.iter().chain([&x]).map(|array| array.download().unwrap()).collect();
    assert_eq!(values, [7, 1, 8, 0].map(|first| ramp([2, 3], first)));
}

fn runs_copies_uploads_and_tables() {
    let copy = |at, from| Step::Copy { to: OUT, to_offset: int(at), from, from_offset: int(4), bytes: int(4) };
    let steps = vec![
        allocate(OUT, elements()),
        allocate(TEMP, int(20_000)),
        Step::Upload { buffer: TEMP, words: [K].into_iter().chain((1..20_000).map(|word| int(-word))).collect() },
        dispatch(0, &[X, TEMP, OUT], elements(), int(0)),
        copy(0, STATUS),
        Step::Submit,
        Step::Copy { to: OUT, to_offset: int(4), from: TEMP, from_offset: int(4 * 19_999), bytes: int(4) },
    ];
    let tables = vec![Table { buffer: STATUS, bytes: vec![0, 0, 0, 0, 42, 0, 0, 0] }];
    let program = load(Plan { tables, ..plan(vec![kernels::add_uniform()], steps) });
    let results = program.call(&with(&ramp([1, 4], 0), 10)).unwrap();
    assert_eq!(results[0].to_vec::<u32>().unwrap(), [42, -19_999i32 as u32, 12, 13]);
}

fn runs_a_long_host_loop_in_pieces() {
    let program = open(spy::options()).load(add_by_rounds()).unwrap();
    let x = program.upload("x", &ramp([1, 3], 0)).unwrap();
    let (results, calls) = spy::count(|| program.call_on_device(&with(&x, 4100)).unwrap());
    assert_eq!((calls("vkQueueSubmit"), calls("vkCmdDispatch")), (2, 4100));
    assert_eq!(results[0].download().unwrap(), ramp([1, 3], 4100));
}

fn loops_on_a_fetched_value() {
    assert_adds(&load(add_until()), [3, 5], 40);
}

fn folds_a_large_grid() {
    let stride = GRID_WIDTH * kernels::GROUP_SIZE / 2 + 7;
    let steps = vec![allocate(OUT, int(3)), dispatch(0, &[OUT], op(op(K, Mul, int(2)), Add, int(1)), K)];
    let results = load(plan(vec![kernels::sample()], steps)).call(&with(&ramp([1, 3], 0), stride)).unwrap();
    assert_eq!(results[0].to_vec::<u32>().unwrap(), [0, stride, 2 * stride]);
}

fn reports_a_failed_check_and_recovers() {
    let mut endless = checked_add();
    endless
        .steps
        .push(Step::Loop { body: vec![Step::Fetch { var: COUNTER, buffer: X, scalar: Scalar::U32 }], again: N });
    let expected = "f.tn:3:9: index 1000 is out of bounds for length 1000";
    assert_fails(load(endless).call(&with(&ramp([1, 3], 998), 1)), expected);
    let program = load(checked_add());
    for _ in 0..2 {
        assert_adds(&program, [2, 3], 1);
        assert_fails(program.call(&with(&ramp([1, 3], 998), 1)), expected);
        drop(program.start(&with(&ramp([1, 3], 998), 1)).unwrap());
    }
}

fn awaits_calls_in_any_order() {
    let program = load(checked_add());
    let start = |first| program.start(&with(&ramp([1, 3], first), 2)).unwrap();
    let (early, failing, late) = (start(0), start(998), start(10));
    while !late.is_finished() {
        thread::yield_now();
    }
    assert_eq!(late.wait().unwrap()[0].download().unwrap(), ramp([1, 3], 12));
    assert!(matches!(failing.wait(), Err(Error::Failed { .. })));
    let results = thread::spawn(|| early.wait().unwrap()).join().unwrap();
    assert_eq!(results[0].download().unwrap(), ramp([1, 3], 2));
}

fn chains_calls_without_waiting() {
    let device = open(spy::options());
    let [checked, padded] = [checked_add(), padded_add(1)].map(|plan| device.load(plan).unwrap());
    let chain = |first, rounds| {
        let start = checked.start(&with(&ramp([2, 3], first), 1));
        let next = |pending: tine_vulkan::Result<Pending>, program: &Program| {
            pending?.then(|results| program.start(&with(results[0].clone(), 1)))
        };
        [&padded, &checked].into_iter().cycle().take(rounds).fold(start, next)
    };
    let (pending, calls) = spy::count(|| chain(0, 200).unwrap());
    assert_eq!([calls("vkQueueSubmit"), calls("vkWaitForFences")], [201, 0]);
    assert_eq!(pending.wait().unwrap()[0].download().unwrap(), ramp([2, 3], 201));
    // Only the first call fails, since the second checks nothing.
    assert_fails(chain(995, 1).and_then(Pending::wait), "index 1000 is out of bounds");
    assert_fails(chain(0, 1).unwrap().then(|_| padded.start(&[])), "missing argument `x`");
}

fn repeats_a_call_without_the_heap() {
    for always_stage in [false, true] {
        let device = open(DeviceOptions { always_stage, ..options() });
        for plan in [checked_add(), padded_add(1), add_by_rounds(), add_until()] {
            let (program, x) = (device.load(plan).unwrap(), ramp([2, 3], 0));
            let (on_device, mut results) = (device.upload(&x).unwrap(), [device.upload(&x).unwrap()]);
            let mut back = [0u32; 6];
            let allocations = heap::count_when_warm(|| {
                program.call_into(&with(&on_device, 5), &mut results).unwrap();
                program.call_into(&with(&x, 5), &mut results).unwrap();
                results[0].read_into(&mut back).unwrap();
            });
            assert_eq!((allocations, back), (0, [5, 6, 7, 8, 9, 10]));
            let allocations = heap::count_when_warm(|| drop(program.call_on_device(&with(&on_device, 5)).unwrap()));
            assert_eq!(allocations, 10, "each call makes the vector that it gives");
        }
    }
}

fn loads_an_embedded_plan_once_for_each_device() {
    let files = Bundle::new(vec![add()]).unwrap().to_files().into_iter();
    let embedded = Embedded::new(Vec::from_iter(files.map(|(name, bytes)| (&*name.leak(), &*bytes.leak()))).leak());
    for _ in 0..2 {
        let device = open(spy::options());
        let mut x = OnDevice::upload(&device, View::new(&[1u32, 2], [1, 2]).unwrap()).unwrap();
        let mut step = || {
            let results = embedded.call(&device, &[("x", Some((&x).into())), ("k", Some(1u32.into()))]);
            x = results.unwrap().array().unwrap();
        };
        assert_eq!(spy::count(|| (0..3).for_each(|_| step())).1("vkCreateComputePipelines"), 1);
        assert_eq!((x.shape(), x.to_vec().unwrap()), ([1, 2], vec![4, 5]));
        assert_fails(OnDevice::<u32, 1>::try_from(DeviceArray::from(x)), "is not an array of `u32` of rank 1");
        assert_eq!(spy::count(|| drop(device)).1("vkDestroyDevice"), 1);
    }
}

fn repeats_a_call_with_one_submission_and_nothing_new() {
    let mut plan = checked_add();
    plan.kernels.push(kernels::sample());
    let program = open(spy::options()).load(plan).unwrap();
    let mut state = program.upload("x", &ramp([2, 3], 0)).unwrap();
    let mut step = |k| state = program.call_on_device(&with(&state, k)).unwrap().remove(0);
    let ((), calls) = spy::count(|| (0..4).for_each(|_| step(1)));
    assert_eq!(calls("vkCreateComputePipelines"), 2, "the third kernel is never dispatched");
    let ((), calls) = spy::count(|| (0..10).for_each(|_| step(1)));
    assert_eq!([calls("vkQueueSubmit"), calls("vkCreateBuffer"), calls("vkBeginCommandBuffer")], [10, 0, 0]);
    let ((), calls) = spy::count(|| step(100));
    // The two kernels are independent, so the only barriers are those around the receipt.
    assert_eq!([calls("vkBeginCommandBuffer"), calls("vkCmdPipelineBarrier")], [1, 2]);
    assert_eq!(state.download().unwrap(), ramp([2, 3], 114));
}

fn refuses_what_is_too_large_before_the_run() {
    let device = open(spy::options());
    let limits = device.info().limits;
    let words = |bytes: u64| int(bytes as i64 / 4);
    let mut one = add();
    one.steps.push(allocate(TEMP, words(limits.buffer_bytes + 16)));
    let mut many = Plan { buffer_count: 5 + (limits.total_bytes / (limits.binding_bytes - 16)) as u32, ..add() };
    let names = (4..many.buffer_count).map(tine_vulkan::plan::Buffer);
    many.steps.extend(names.map(|name| allocate(name, words(limits.binding_bytes / 16 * 16))));
    let mut late = many.clone();
    late.steps.insert(add().steps.len(), Step::Submit);
    let mut unbound = add();
    unbound.steps.push(allocate(TEMP, words(limits.binding_bytes + 16)));
    let mut result = add();
    result.signature.results[0].axes = vec![int(1 << 30), int(1 << 30)];
    let cases = [
        (one, "`temp` is too large".into()),
        (unbound, format!(" is {}", limits.binding_bytes)),
        (late, "the device's memory".into()),
        (many, format!("bytes, and the device's memory is {}", limits.total_bytes)),
        (result, format!("the result is too large: it needs {} bytes", 1u64 << 62)),
    ];
    for (plan, expected) in cases {
        let (outcome, calls) = spy::count(|| device.load(plan).unwrap().call(&with(&ramp([2, 3], 0), 1)));
        assert_fails(outcome, &expected);
        assert_eq!(calls("vkCreateBuffer") + calls("vkQueueSubmit"), 0);
    }
}

/// The distinct values that a kernel with one binding writes.
fn distinct_values(device: &Device, kernel: Kernel, k: u32) -> Vec<u32> {
    let plan = plan(vec![kernel], vec![allocate(OUT, elements()), dispatch(0, &[OUT], elements(), K)]);
    let mut values = device.load(plan).unwrap().call(&with(&ramp([1, 64], 0), k)).unwrap()[0].to_vec().unwrap();
    values.dedup();
    values
}

fn gives_full_subgroups_of_each_size() {
    let device = open(options());
    for &size in device.capabilities().subgroup_sizes.iter().filter(|&&size| size <= kernels::GROUP_SIZE) {
        assert_eq!(distinct_values(&device, kernels::subgroup_sum(size), 3), [3 * size]);
    }
    let odd = Kernel { subgroup_size: Some(2), ..kernels::add() };
    assert_fails(device.load(Plan { kernels: vec![odd], ..add() }), "subgroups of 2");
}

fn knows_whether_the_driver_cuts_loops() {
    let device = open(options());
    let is_whole = distinct_values(&device, kernels::count(), 70_000) == [70_000];
    assert!(is_whole || device.capabilities().cuts_loops);
}

fn reports_on_kernels_without_running_them() {
    let device = open(spy::options());
    let mut plan = checked_add();
    plan.kernels.extend(device.capabilities().subgroup_sizes.first().map(|&size| kernels::subgroup_sum(size)));
    let kernels = plan.kernels.len();
    let (reports, calls) = spy::count(|| device.load(plan).unwrap().driver_reports(true).unwrap());
    assert_eq!([reports.len(), calls("vkCreateComputePipelines")], [kernels; 2]);
    assert_eq!(calls("vkAllocateMemory") + calls("vkQueueSubmit"), 0);
    if device.info().driver.starts_with("radv") || device.info().driver.starts_with("Intel open-source") {
        assert!(reports.iter().all(|report| report.statistics.len() > 1));
        assert!(reports.iter().all(|report| report.listings.iter().any(|(_, text)| text.lines().count() > 5)));
    }
}

fn selects_devices_and_plans() {
    let best = Device::list().unwrap().remove(0);
    for selection in [Selection::Index(0), Selection::Name(best.name[1..].to_uppercase())] {
        assert_eq!(Device::open(&selection, options()).unwrap().info().name, best.name);
    }
    assert_fails(Device::open(&Selection::Index(99), options()), &best.name);
    assert_fails(Device::open(&Selection::Name("abacus".into()), options()), "none is named `abacus`");

    let named = |target: &str| Plan { target: target.into(), ..add() };
    let mut unfit = named("amd-large");
    unfit.kernels[0].shared_bytes = u32::MAX;
    let bundle = Bundle::new(vec![unfit.clone(), named("nvidia"), named("portable"), named("amd")]).unwrap();
    let mut info = best;
    for (vendor_id, expected) in [(0x1002, "amd"), (0x10de, "nvidia"), (0x8086, "portable")] {
        info.vendor_id = vendor_id;
        assert_eq!(bundle.clone().into_best(&info).unwrap().target, expected);
    }
    assert_fails(Bundle::new(vec![unfit]).unwrap().into_best(&info), "shared memory");
}

fn benchmarks_by_kernel() {
    let mut plan = add_until();
    plan.kernels.insert(1, kernels::sample());
    plan.steps.push(dispatch(1, &[OUT], int(1), int(1)));
    let benchmark = load(plan).benchmark_after(Duration::ZERO, &with(&ramp([50, 50], 0), 3)).unwrap();
    let kernels: Vec<_> = benchmark.kernels.iter().map(|time| (time.name.as_str(), time.dispatches)).collect();
    assert_eq!(kernels, [("add", 3), ("sample", 1)]);
    assert_eq!(
        benchmark.kernels[0].bytes,
        benchmark.timeline.iter().filter(|it| it.kernel == Some(0)).map(|it| it.bytes).sum::<u64>()
    );
    assert!(benchmark.timeline.is_sorted_by_key(|command| command.start_us), "{benchmark:?}");
    assert!(benchmark.device_us > 0.0 && benchmark.call_us > 0.0, "{benchmark:?}");
}

fn survives_a_damaged_or_unwritable_cache() {
    let folder = tempfile::tempdir().unwrap();
    let run = |cache: &std::path::Path| {
        let device = open(DeviceOptions { pipeline_cache: Some(cache.into()), ..spy::options() });
        assert_adds(&device.load(add()).unwrap(), [2, 3], 1);
        spy::cached_bytes()
    };
    assert_eq!(run(folder.path()), 0);
    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    assert!(run(folder.path()) > 0);
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();
    assert_eq!(run(folder.path()), 0);
    assert!(run(folder.path()) > 0);
    assert_eq!(run(&file.join("below-a-file")), 0);
}

/// `TINE_STRESS_CALLS` sets how many calls are made.
fn holds_memory_steady_under_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Device, Program, DeviceArray, Pending, tine_vulkan::Recorded, Error)>();
    let calls: usize = std::env::var("TINE_STRESS_CALLS").map_or(1000, |count| count.parse().unwrap());
    let device = open(options());
    let programs = [padded_add(1), add_by_rounds()].map(|plan| device.load(plan).unwrap());
    thread::scope(|scope| {
        for first in 0..4 {
            let programs = &programs;
            let call =
                |call: usize| assert_adds(&programs[call / 4 % 2], [call % 61, call * 7 % 127], 1 + call as u32 % 3);
            scope.spawn(move || (first..calls).step_by(4).for_each(call));
        }
    });
    // Each thread holds three arrays at most, of fewer than 64 sizes up to 32 KiB.
    let held = device.memory_use();
    assert!(held.allocations < 4 * 3 * 64 && held.idle_bytes + held.used_bytes < 8 << 20, "{held:?}");
    device.trim();
    assert_eq!(device.memory_use().idle_bytes + device.memory_use().used_bytes, 0);
}

//! What the host adds to a warm call, and how fast arrays reach the device and come back.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tine::vulkan::{self, DeviceOptions, Embedded, OnDevice, Selection, View};
use tine::{Argument, Program};

const SCALE: &str = "pub fn scale<n>(x: f32[n], gain: f32) -> f32[n] { [for i in 0..n => gain * x[i]] }";
const CALL_SAMPLES: usize = 5001;
const TRANSFER_SAMPLES: usize = 21;
const TRANSFER_BYTES: usize = 64 << 20;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Work<'a> = (&'a str, &'a mut dyn FnMut() -> Outcome);

fn main() -> Outcome {
    let device = vulkan::Device::best()?;
    println!("{}", device.info().name);
    calls(&device)?;
    transfers("transfers", &device)?;
    let options = DeviceOptions { always_stage: true, ..DeviceOptions::default() };
    transfers("transfers through staging buffers", &vulkan::Device::open(&Selection::Best, options)?)
}

/// The median microseconds of each piece of work. They take turns, so that a change of load touches all alike.
fn medians(samples: usize, works: &mut [Work]) -> Outcome<Vec<f64>> {
    let mut times = vec![Vec::with_capacity(samples); works.len()];
    for _ in 0..samples {
        for ((_, work), times) in works.iter_mut().zip(&mut times) {
            let start = Instant::now();
            work()?;
            times.push(start.elapsed().as_secs_f64() * 1e6);
        }
    }
    Ok(times.into_iter().map(|mut times| *times.select_nth_unstable_by(samples / 2, f64::total_cmp).1).collect())
}

fn calls(device: &vulkan::Device) -> Outcome {
    let (program, folder) = (Program::from_source(SCALE)?, tempfile::tempdir()?);
    let bundle = program.build(&[program.target(Some(device))], &[])?;
    bundle.save(&folder)?;
    let files = bundle.to_files().into_iter().map(|(name, bytes)| (&*name.leak(), &*bytes.leak()));
    let embedded = Embedded::new(Vec::from_iter(files).leak());
    let (compiled, loaded) = (program.on(device, &[])?, device.load_best(tine::plan::Bundle::load(&folder)?)?);

    let (host, anywhere) = (vec![1f32; 256], device.clone().into());
    let (x, mut results) = (OnDevice::upload(device, &host)?, [device.upload(&host[..])?]);
    let arguments = [("x", (&x).into()), ("gain", 2f32.into())];
    let generated = || -> vulkan::Result<OnDevice<f32, 1>> {
        embedded.call(device, &[("x", Some(View::from(&x).into())), ("gain", Some(2f32.into()))])?.array()
    };
    let (mut gain, mut others) = (0f32, [device.upload(&host[..])?]);
    let works: &mut [Work] = &mut [
        ("compiled at run time", &mut || Ok(compiled.call_on_device(&arguments).map(drop)?)),
        ("embedded, as a generated function calls it", &mut || Ok(generated().map(drop)?)),
        ("loaded from a folder", &mut || Ok(loaded.call_on_device(&arguments).map(drop)?)),
        ("call_into", &mut || Ok(compiled.call_into(&arguments, &mut results)?)),
        ("from a slice, and back to the host", &mut || {
            Ok(program.call(&anywhere, &[("x", host[..].into()), arguments[1].clone()]).map(drop)?)
        }),
    ];
    let mut times = medians(CALL_SAMPLES, works)?;
    // Alone, since it pushes the others' recordings out.
    let changing: Work = ("call_into, with a new scalar each time", &mut || {
        gain += 1.0;
        Ok(compiled.call_into(&[arguments[0].clone(), ("gain", gain.into())], &mut others)?)
    });
    let names: Vec<&str> = works.iter().map(|work| work.0).chain([changing.0]).collect();
    times.extend(medians(CALL_SAMPLES, &mut [changing])?);

    // The least of several medians, so that a burst of other load cannot hide the host's share.
    let mut device_us = f64::INFINITY;
    for _ in 0..5 {
        device_us = device_us.min(compiled.benchmark_after(Duration::ZERO, &arguments)?.device_us);
    }
    println!("\nwarm calls on 256 elements, of which the device's timestamps show {device_us:.1} µs");
    for (name, us) in names.into_iter().zip(times) {
        println!("  {name:44} {us:7.1} µs, {:7.1} µs more than the device", us - device_us);
    }
    Ok(())
}

fn transfers(title: &str, device: &vulkan::Device) -> Outcome {
    let source = vec![1f32; TRANSFER_BYTES / 4];
    let (mut copied, mut read) = (source.clone(), source.clone());
    let on_device = device.upload(&source[..])?;
    let works: &mut [Work] = &mut [
        ("memory copy", &mut || {
            black_box(&mut copied).copy_from_slice(&source);
            Ok(())
        }),
        ("upload", &mut || Ok(device.upload(Argument::from(&source[..])).map(drop)?)),
        ("read_into", &mut || Ok(on_device.read_into(&mut read)?)),
        ("memory copy into a new vector", &mut || {
            black_box(source.clone());
            Ok(())
        }),
        ("download into a new array", &mut || Ok(on_device.download().map(drop)?)),
    ];
    let times = medians(TRANSFER_SAMPLES, works)?;
    println!("\n{title}, of {} MiB", TRANSFER_BYTES >> 20);
    for ((name, _), us) in works.iter().zip(times) {
        println!("  {name:44} {:7.2} GB/s", TRANSFER_BYTES as f64 / us / 1e3);
    }
    Ok(())
}

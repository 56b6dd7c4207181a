//! Carries a kernel's loop counter times a stride as a value that rises each round, so that offsets need no multiply.

use crate::analysis::nests::is_in_fork;
use crate::ir::*;

/// Each takes a register for the whole loop.
const MAX_CARRIED: usize = 4;

pub fn reduce_strength(func: &mut Function) -> bool {
    let loops: Vec<InstId> =
        func.walk(func.body).filter(|&inst| func[inst].op == Op::For && is_in_fork(func, inst)).collect();
    loops.into_iter().filter(|&inst| reduce_in(func, inst)).count() > 0
}

fn reduce_in(func: &mut Function, inst: InstId) -> bool {
    let body = func.body_of(inst);
    let [zero, one] = [0, 1].map(|value| func.constant(Const::int(Scalar::I32, value)));
    // For each value that is linear in the counter, its first value and its step.
    let mut linear = FastMap::from_iter([(func[body].params[0], [zero, one])]);
    let mut products = Vec::new();
    for inner in func.walk(body).collect::<Vec<_>>() {
        let (&Op::Binary(op @ (Binary::Add | Binary::Mul)), &[x, y]) = (&func[inner].op, &func[inner].args[..]) else {
            continue;
        };
        let mut sides = [(x, y), (y, x)].into_iter().filter_map(|(own, other)| Some((*linear.get(&own)?, other)));
        let Some(([first, step], other)) = sides.find(|&(_, other)| !func.is_defined_in(other, inst)) else {
            continue;
        };
        let scaled = func.insert_before(inst, |b| {
            [b.binary(op, first, other), if op == Binary::Mul { b.mul(step, other) } else { step }]
        });
        linear.insert(func[inner].results[0], scaled);
        products
            .extend((op == Binary::Mul && func.as_const(other).is_none()).then_some((func[inner].results[0], scaled)));
    }
    let mut map = ValueMap::default();
    for &(product, [first, step]) in products.iter().take(MAX_CARRIED) {
        let carried = func.add_carried(inst, first);
        let next = Builder { origin: func[inst].origin.clone(), func, region: body }.add(carried.param, step);
        *func[body].yields.last_mut().expect("it was just added") = next;
        map.set(product, carried.param);
    }
    func.substitute(&[inst], &map);
    !products.is_empty()
}

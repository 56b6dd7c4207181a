//! Fuses multiply-adds: `a * b + c` becomes `fma(a, b, c)`, and likewise for a difference either way round.
//!
//! Drivers are forbidden to fuse, so whatever is decided here holds for every copy that scheduling makes of the code.
//! A product is fused only if all its uses are sums in its own region, so that it can go. Leaves `Update`s, and the
//! terms that forks yield, alone.

use crate::ir::*;

/// Says whether anything was fused. It leaves the products that it makes dead to `dce`.
pub fn fuse_multiply_adds(func: &mut Function) -> bool {
    // For each value, how many sums use it, unless anything else does.
    let mut sums: FastMap<ValueId, Option<u32>> = FastMap::default();
    for inst in func.walk(func.body) {
        for value in func.uses(inst).filter(|&value| is_product(func, value)) {
            let is_beside = func.def_inst(value).is_some_and(|product| func[product].parent == func[inst].parent);
            let count = sums.entry(value).or_insert(Some(0));
            *count = count.filter(|_| is_sum(func, inst) && is_beside).map(|count| count + 1);
        }
    }
    func.rewrite(|b, inst| {
        let args = Some(b.func[inst].args.clone()).filter(|args| is_sum(b.func, inst) && args[0] != args[1])?;
        // Of two products, the one that fewer sums use is the likelier to go. Of equals, any choice would do, but one
        // that is kept to lets the same product go from all its sums.
        let uses = |place: usize| Some((sums.get(&args[place]).copied()??, std::cmp::Reverse(args[place]), place));
        let (.., place) = [0, 1].into_iter().filter_map(uses).min()?;
        let (_, &[x, y]) = b.func.def_op(args[place])? else { return None };
        let mut operands = [x, y, args[1 - place]];
        if b.func[inst].op == Op::Binary(Binary::Sub) {
            let subtracted = if place == 0 { 2 } else { 0 };
            operands[subtracted] = b.unary(Unary::Neg, operands[subtracted]);
        }
        Some([b.value(Op::Fma, &operands, b.func.ty(x))].into())
    })
}

fn is_product(func: &Function, value: ValueId) -> bool {
    func.ty(value).is_float() && matches!(func.def_op(value), Some((Op::Binary(Binary::Mul), _)))
}

fn is_sum(func: &Function, inst: InstId) -> bool {
    matches!(func[inst].op, Op::Binary(Binary::Add | Binary::Sub)) && func.ty(func[inst].results[0]).is_float()
}

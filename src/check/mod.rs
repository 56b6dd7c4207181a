//! Names, types, sizes and generics; the tree to IR.

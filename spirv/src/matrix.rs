//! Cooperative matrices: each is spread over a subgroup, all of which must run each operation with the same operands.

use rspirv::dr::Operand::IdRef;
use rspirv::spirv::{CooperativeMatrixLayout, CooperativeMatrixOperands, StorageClass, Word};

use crate::types::Shape;
use crate::{Builder, Capability, MatrixUse, Memory, Op, Type, Value};

/// A variable that holds a matrix.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    variable: Word,
    element: Type,
    shape: Shape,
}

/// Where the rows of a matrix, or its columns, lie in a shared array. `start` and `pitch` count the array's vectors,
/// which must be as long as a line or else 16 bytes, since Vulkan wants both aligned to that.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    pub memory: Memory,
    pub start: Value,
    pub pitch: u32,
    pub are_columns: bool,
}

impl Builder {
    /// Must come before any access to memory, since matrices need Vulkan's own memory model.
    pub fn allow_matrices(&mut self) {
        self.require(Capability::VulkanMemoryModel);
        self.require(Capability::CooperativeMatrixKHR);
    }

    pub(crate) fn has_vulkan_model(&self) -> bool {
        self.capabilities.contains(&Capability::VulkanMemoryModel)
    }

    pub fn matrix(&mut self, element: Type, rows_and_columns: [u32; 2], purpose: MatrixUse) -> Matrix {
        assert!(self.has_vulkan_model(), "matrices were allowed");
        if element.bits() == 8 {
            self.require(Capability::Int8);
        }
        let shape = Shape::Matrix(element, rows_and_columns, purpose);
        let contents = self.type_id(shape);
        Matrix { variable: self.variable(StorageClass::Function, contents), element, shape }
    }

    /// Gives each element, of 32 bits, these bits.
    pub fn fill_matrix(&mut self, matrix: Matrix, bits: u32) {
        let element = self.constant(matrix.element, bits.into());
        let filled = self.append(Op::CompositeConstruct, matrix.shape, vec![IdRef(element.id)]);
        self.set_matrix(matrix, filled);
    }

    pub fn load_matrix(&mut self, matrix: Matrix, lines: Lines) {
        let ids = self.locate_lines(matrix, lines);
        let operands = self.access_operands(self.array_view(lines.memory), &ids);
        let loaded = self.append(Op::CooperativeMatrixLoadKHR, matrix.shape, operands);
        self.set_matrix(matrix, loaded);
    }

    pub fn store_matrix(&mut self, matrix: Matrix, lines: Lines) {
        let ([pointer, layout, stride], value) = (self.locate_lines(matrix, lines), self.get_matrix(matrix));
        let operands = self.access_operands(self.array_view(lines.memory), &[pointer, value, layout, stride]);
        self.append_statement(Op::CooperativeMatrixStoreKHR, operands);
    }

    /// `total += left * right`
    pub fn multiply_matrices(&mut self, total: Matrix, left: Matrix, right: Matrix) {
        use CooperativeMatrixOperands as Signs;
        let mut signs = Signs::empty();
        signs.set(Signs::MATRIX_A_SIGNED_COMPONENTS_KHR, left.element.is_signed());
        signs.set(Signs::MATRIX_B_SIGNED_COMPONENTS_KHR, right.element.is_signed());
        let of_total = Signs::MATRIX_C_SIGNED_COMPONENTS_KHR | Signs::MATRIX_RESULT_SIGNED_COMPONENTS_KHR;
        signs.set(of_total, total.element.is_signed());
        let mut operands = Vec::from([left, right, total].map(|matrix| IdRef(self.get_matrix(matrix))));
        operands.extend((!signs.is_empty()).then_some(signs.into()));
        let sum = self.append(Op::CooperativeMatrixMulAddKHR, total.shape, operands);
        self.set_matrix(total, sum);
    }

    /// The pointer, the layout and the stride.
    fn locate_lines(&mut self, matrix: Matrix, Lines { memory, start, pitch, are_columns }: Lines) -> [Word; 3] {
        let (view, Shape::Matrix(_, [rows, columns], _)) = (self.array_view(memory), matrix.shape) else {
            unreachable!()
        };
        let (layout, length) = match are_columns {
            true => (CooperativeMatrixLayout::ColumnMajorKHR, rows),
            false => (CooperativeMatrixLayout::RowMajorKHR, columns),
        };
        assert_eq!(view.unit_bytes(), (length * matrix.element.bits() / 8).min(16), "the lines are aligned");
        [self.unit_pointer(view, start, None), self.word(layout as u32).id, self.word(pitch).id]
    }

    fn get_matrix(&mut self, matrix: Matrix) -> Word {
        self.append(Op::Load, matrix.shape, vec![IdRef(matrix.variable)])
    }

    fn set_matrix(&mut self, matrix: Matrix, value: Word) {
        self.append_statement(Op::Store, vec![IdRef(matrix.variable), IdRef(value)]);
    }
}

//! A GGUF file's metadata and tensors, and the product with one of its matrices.

use std::io::Cursor;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_kernels::{Q4kProduct, q4k_product};
use candle_core::quantized::gguf_file::{Content, Value};
use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor};
use candle_core::{Device, Module, Tensor};

use super::job::{Failure, Result};
use super::store::Mapped;

pub(crate) struct Weights {
    pub(crate) path: PathBuf,
    file: Arc<Mapped>,
    content: Content,
}

impl Weights {
    pub(crate) fn new(path: &Path, file: Mapped) -> Result<Self> {
        let content = Content::read(&mut Cursor::new(&file.bytes[..]))
            .map_err(|error| Failure::damaged(path, format!("not a whole GGUF file: {error}")))?;
        Ok(Self { path: path.to_owned(), file: Arc::new(file), content })
    }

    /// Tells these weights from all others.
    pub(crate) fn checksum(&self) -> u64 {
        self.file.checksum
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        self.content.metadata.get(key)
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        Some(self.get(key)?.to_string().ok()?)
    }

    pub(crate) fn require<'a, T>(
        &'a self,
        key: &str,
        convert: impl FnOnce(&'a Value) -> candle_core::Result<T>,
    ) -> Result<T> {
        let value = self.get(key).and_then(|value| convert(value).ok());
        value.ok_or_else(|| Failure::damaged(&self.path, format!("no usable {key}")))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.content.tensor_infos.keys().map(String::as_str)
    }

    pub(crate) fn vector(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        Ok(self.tensor(name, &[length])?.dequantize(&Device::Cpu)?.to_vec1()?)
    }

    pub(crate) fn matrix(&self, name: &str, rows: usize, width: usize) -> Result<Matrix> {
        let kernel = match (self.locate(name, &[rows, width])?, q4k_product()) {
            ((GgmlDType::Q4K, range), Some(product)) => {
                Kernel::Ours(product, self.file.clone(), range)
            }
            _ => Kernel::Candle(QMatMul::QTensor(Arc::new(self.tensor(name, &[rows, width])?))),
        };
        Ok(Matrix { width, kernel })
    }

    pub(crate) fn tensor(&self, name: &str, shape: &[usize]) -> Result<QTensor> {
        let (format, range) = self.locate(name, shape)?;
        let storage = QStorage::from_data(self.file.bytes[range].into(), &Device::Cpu, format)?;
        Ok(QTensor::new(storage, shape)?)
    }

    fn locate(&self, name: &str, shape: &[usize]) -> Result<(GgmlDType, Range<usize>)> {
        let damaged = |why| Failure::damaged(&self.path, format!("the tensor {name} {why}"));
        let info = self.content.tensor_infos.get(name).ok_or_else(|| damaged("is missing"))?;
        let format = info.ggml_dtype;
        let whole_blocks = shape.last().is_some_and(|width| width % format.block_size() == 0);
        if info.shape.dims() != shape || !whole_blocks {
            return Err(damaged("has the wrong shape"));
        }
        let start = self.content.tensor_data_offset.saturating_add(info.offset) as usize;
        let blocks = info.shape.elem_count() / format.block_size();
        let end = start.saturating_add(blocks.saturating_mul(format.type_size()));
        if end > self.file.bytes.len() || !start.is_multiple_of(4) {
            return Err(damaged("is cut off or misplaced"));
        }
        Ok((format, start..end))
    }
}

pub(crate) struct Matrix {
    width: usize,
    kernel: Kernel,
}

enum Kernel {
    Ours(Q4kProduct, Arc<Mapped>, Range<usize>),
    Candle(QMatMul),
}

impl Matrix {
    pub(crate) fn shared(tensor: Arc<QTensor>, width: usize) -> Self {
        Self { width, kernel: Kernel::Candle(QMatMul::QTensor(tensor)) }
    }

    /// Maps each row of `input` to a row of outputs.
    pub(crate) fn apply(&self, input: &[f32]) -> Result<Vec<f32>> {
        match &self.kernel {
            Kernel::Ours(product, file, range) => {
                Ok(product(&file.bytes[range.clone()], input, self.width))
            }
            Kernel::Candle(matrix) => {
                let shape = (input.len() / self.width, self.width);
                let input = Tensor::from_slice(input, shape, &Device::Cpu)?;
                Ok(matrix.forward(&input)?.flatten_all()?.to_vec1()?)
            }
        }
    }
}

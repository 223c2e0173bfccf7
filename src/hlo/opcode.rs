//! The one table of opcodes, which the readers, writers, verifier and passes all consult.

use super::Attr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Fixed(usize),
    Variadic,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct Traits: u8 {
        const PURE = 1;
        const ELEMENTWISE = 2;
        const COMMUTATIVE = 4;
        const COLLECTIVE = 8;
    }
}

struct Info {
    name: &'static str,
    arity: Arity,
    traits: Traits,
    required: &'static [Attr],
    optional: &'static [Attr],
}

macro_rules! opcodes {
    ($($variant:ident $name:literal ($($arity:tt)*) [$($traits:ident)*] [$($required:ident)*] [$($optional:ident)*];)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Opcode { $($variant,)* }

        const TABLE: &[Info] = &[$(Info {
            name: $name,
            arity: Arity::$($arity)*,
            traits: Traits::empty()$(.union(Traits::$traits))*,
            required: &[$(Attr::$required),*],
            optional: &[$(Attr::$optional),*],
        },)*];

        impl Opcode {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            #[inline]
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

// Name, operands, traits, required attributes, optional attributes.
opcodes! {
    Abs "abs" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Acos "acos" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Acosh "acosh" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Add "add" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
    AddDependency "add-dependency" (Fixed(2)) [PURE] [] [];
    AfterAll "after-all" (Variadic) [PURE] [] [];
    AllGather "all-gather" (Variadic) [COLLECTIVE] [Dimensions]
        [ReplicaGroups ChannelId ConstrainLayout UseGlobalDeviceIds];
    AllGatherDone "all-gather-done" (Fixed(1)) [] [] [];
    AllGatherStart "all-gather-start" (Variadic) [COLLECTIVE] [Dimensions]
        [ReplicaGroups ChannelId ConstrainLayout UseGlobalDeviceIds];
    AllReduce "all-reduce" (Variadic) [COLLECTIVE] [ToApply]
        [ReplicaGroups ChannelId ConstrainLayout UseGlobalDeviceIds];
    AllReduceDone "all-reduce-done" (Fixed(1)) [] [] [];
    AllReduceStart "all-reduce-start" (Variadic) [COLLECTIVE] [ToApply]
        [ReplicaGroups ChannelId ConstrainLayout UseGlobalDeviceIds];
    AllToAll "all-to-all" (Variadic) [COLLECTIVE] [] [ReplicaGroups ChannelId ConstrainLayout Dimensions];
    And "and" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
    Asin "asin" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Asinh "asinh" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    AsyncDone "async-done" (Fixed(1)) [] [] [Calls AsyncExecutionThread];
    AsyncStart "async-start" (Variadic) [] [Calls] [AsyncExecutionThread OutputToOperandAliasing];
    AsyncUpdate "async-update" (Variadic) [] [] [Calls AsyncExecutionThread OutputToOperandAliasing];
    Atan2 "atan2" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    Atanh "atanh" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    BatchNormGrad "batch-norm-grad" (Fixed(5)) [PURE] [Epsilon FeatureIndex] [];
    BatchNormInference "batch-norm-inference" (Fixed(5)) [PURE] [Epsilon FeatureIndex] [];
    BatchNormTraining "batch-norm-training" (Fixed(3)) [PURE] [Epsilon FeatureIndex] [];
    Bitcast "bitcast" (Fixed(1)) [PURE] [] [];
    BitcastConvert "bitcast-convert" (Fixed(1)) [PURE] [] [];
    Broadcast "broadcast" (Fixed(1)) [PURE] [Dimensions] [];
    Call "call" (Variadic) [PURE] [ToApply] [IsComposite OutputToOperandAliasing];
    Cbrt "cbrt" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Ceil "ceil" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Cholesky "cholesky" (Fixed(1)) [PURE] [] [Lower];
    Clamp "clamp" (Fixed(3)) [PURE ELEMENTWISE] [] [];
    Clz "count-leading-zeros" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    CollectiveBroadcast "collective-broadcast" (Variadic) [COLLECTIVE] [] [ReplicaGroups ChannelId HasDynamicRoot];
    CollectivePermute "collective-permute" (Variadic) [COLLECTIVE] [SourceTargetPairs] [ChannelId PermuteSliceSizes];
    CollectivePermuteDone "collective-permute-done" (Fixed(1)) [] [] [];
    CollectivePermuteStart "collective-permute-start" (Variadic) [COLLECTIVE] [SourceTargetPairs]
        [ChannelId PermuteSliceSizes];
    CollectiveReduce "collective-reduce" (Variadic) [COLLECTIVE] [ToApply]
        [ReplicaGroups ChannelId ConstrainLayout UseGlobalDeviceIds HasDynamicRoot];
    Compare "compare" (Fixed(2)) [PURE ELEMENTWISE] [Direction] [ComparisonType];
    Complex "complex" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    Concatenate "concatenate" (Variadic) [PURE] [Dimensions] [];
    Conditional "conditional" (Variadic) [PURE] [BranchComputations] [];
    Constant "constant" (Fixed(0)) [PURE] [Literal] [];
    Convert "convert" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Convolution "convolution" (Variadic) [PURE] [DimLabels]
        [Window FeatureGroupCount BatchGroupCount ConvolutionKind OperandPrecision DotAlgorithm SparsityConfig
         BlockScalingConfig];
    Copy "copy" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    CopyDone "copy-done" (Fixed(1)) [] [] [];
    CopyStart "copy-start" (Fixed(1)) [] [] [CrossProgramPrefetchIndex];
    Cos "cosine" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Cosh "cosh" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    CustomCall "custom-call" (Variadic) [] [CustomCallTarget]
        [ApiVersion OperandLayoutConstraints CustomCallHasSideEffect CalledComputations OutputToOperandAliasing
         Schedule Literal Window DimLabels FeatureGroupCount BatchGroupCount PaddingType OperandPrecision
         DotAlgorithm];
    Divide "divide" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    Domain "domain" (Fixed(1)) [PURE] [Domain] [];
    Dot "dot" (Fixed(2)) [PURE] []
        [LhsContractingDims RhsContractingDims LhsBatchDims RhsBatchDims OperandPrecision DotAlgorithm];
    DotGeneral "dot-general" (Variadic) [PURE] []
        [LhsContractingDims RhsContractingDims LhsBatchDims RhsBatchDims OperandPrecision DotAlgorithm SparsityConfig
         BlockScalingConfig];
    DynamicReshape "dynamic-reshape" (Variadic) [PURE] [] [];
    DynamicSlice "dynamic-slice" (Variadic) [PURE] [DynamicSliceSizes] [];
    DynamicUpdateSlice "dynamic-update-slice" (Variadic) [PURE] [] [];
    Erf "erf" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Exp "exponential" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Exp2 "exp2" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Expm1 "exponential-minus-one" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Fft "fft" (Fixed(1)) [PURE] [FftType FftLength] [];
    Floor "floor" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Fma "fma" (Fixed(3)) [PURE ELEMENTWISE] [] [];
    Fusion "fusion" (Variadic) [PURE] [FusionKind Calls] [OutputToOperandAliasing];
    Gather "gather" (Fixed(2)) [PURE] [OffsetDims CollapsedSliceDims StartIndexMap IndexVectorDim SliceSizes]
        [OperandBatchingDims StartIndicesBatchingDims IndicesAreSorted];
    GetDimensionSize "get-dimension-size" (Fixed(1)) [PURE] [Dimensions] [];
    GetTupleElement "get-tuple-element" (Fixed(1)) [PURE] [Index] [];
    Imag "imag" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Infeed "infeed" (Fixed(1)) [] [] [InfeedConfig];
    Iota "iota" (Fixed(0)) [PURE] [IotaDimension] [];
    IsFinite "is-finite" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Log "log" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Log1p "log-plus-one" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Log2 "log2" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Logistic "logistic" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Map "map" (Variadic) [PURE] [ToApply] [Dimensions];
    Maximum "maximum" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
    Minimum "minimum" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
    Mulhi "mulhi" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
    Multiply "multiply" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
    Negate "negate" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Not "not" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    OptimizationBarrier "opt-barrier" (Fixed(1)) [PURE] [] [];
    Or "or" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
    Outfeed "outfeed" (Fixed(2)) [] [] [OutfeedShape OutfeedConfig];
    Pad "pad" (Fixed(2)) [PURE] [Padding] [];
    Parameter "parameter" (Fixed(0)) [PURE] [ParameterNumber] [];
    PartitionId "partition-id" (Fixed(0)) [PURE] [] [];
    PopulationCount "popcnt" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Power "power" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    RaggedAllToAll "ragged-all-to-all" (Fixed(6)) [COLLECTIVE] [] [ReplicaGroups ChannelId Dimensions];
    RaggedDot "ragged-dot" (Fixed(3)) [PURE] []
        [LhsContractingDims RhsContractingDims LhsBatchDims RhsBatchDims OperandPrecision DotAlgorithm LhsRaggedDims
         RhsGroupDims];
    Real "real" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Recv "recv" (Fixed(1)) [] [] [ChannelId IsHostTransfer];
    RecvDone "recv-done" (Fixed(1)) [] [] [ChannelId IsHostTransfer];
    Reduce "reduce" (Variadic) [PURE] [Dimensions ToApply] [];
    ReducePrecision "reduce-precision" (Fixed(1)) [PURE ELEMENTWISE] [ExponentBits MantissaBits] [];
    ReduceScatter "reduce-scatter" (Variadic) [COLLECTIVE] [Dimensions ToApply]
        [ReplicaGroups ChannelId ConstrainLayout UseGlobalDeviceIds];
    ReduceWindow "reduce-window" (Variadic) [PURE] [ToApply] [Window];
    Remainder "remainder" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    ReplicaId "replica-id" (Fixed(0)) [PURE] [] [];
    Reshape "reshape" (Fixed(1)) [PURE] [] [InferredDimension];
    Reverse "reverse" (Fixed(1)) [PURE] [Dimensions] [];
    Rng "rng" (Variadic) [] [Distribution] [];
    RngBitGenerator "rng-bit-generator" (Fixed(1)) [PURE] [RngAlgorithm] [];
    RngGetAndUpdateState "rng-get-and-update-state" (Fixed(0)) [] [Delta] [];
    RoundNearestAfz "round-nearest-afz" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    RoundNearestEven "round-nearest-even" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Rsqrt "rsqrt" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    ScaledDot "scaled-dot" (Fixed(4)) [PURE] []
        [LhsContractingDims RhsContractingDims LhsBatchDims RhsBatchDims OperandPrecision DotAlgorithm];
    Scan "scan" (Variadic) [PURE] [Dimensions NumCarries ToApply] [IsReverse IsAssociative];
    Scatter "scatter" (Variadic) [PURE]
        [UpdateWindowDims InsertedWindowDims ScatterDimsToOperandDims IndexVectorDim ToApply]
        [InputBatchingDims ScatterIndicesBatchingDims IndicesAreSorted UniqueIndices];
    Select "select" (Fixed(3)) [PURE ELEMENTWISE] [] [];
    SelectAndScatter "select-and-scatter" (Fixed(3)) [PURE] [Select Scatter] [Window];
    Send "send" (Fixed(2)) [] [] [ChannelId IsHostTransfer];
    SendDone "send-done" (Fixed(1)) [] [] [ChannelId IsHostTransfer];
    SetDimensionSize "set-dimension-size" (Fixed(2)) [PURE] [Dimensions] [];
    ShiftLeft "shift-left" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    ShiftRightArithmetic "shift-right-arithmetic" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    ShiftRightLogical "shift-right-logical" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    Shuffle "shuffle" (Fixed(1)) [PURE] [Dimensions ShuffleMode] [Shifts];
    Sign "sign" (Fixed(1)) [PURE ELEMENTWISE] [] [];
    Sin "sine" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Sinh "sinh" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Slice "slice" (Fixed(1)) [PURE] [Slice] [];
    Sort "sort" (Variadic) [PURE] [Dimensions ToApply] [IsStable];
    Sqrt "sqrt" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    StochasticConvert "stochastic-convert" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    Subtract "subtract" (Fixed(2)) [PURE ELEMENTWISE] [] [];
    Tan "tan" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    Tanh "tanh" (Fixed(1)) [PURE ELEMENTWISE] [] [ResultAccuracy];
    TopK "topk" (Fixed(1)) [PURE] [K] [Largest IsStable];
    Transpose "transpose" (Fixed(1)) [PURE] [Dimensions] [];
    TriangularSolve "triangular-solve" (Fixed(2)) [PURE] [] [LeftSide Lower UnitDiagonal TransposeA];
    Tuple "tuple" (Variadic) [PURE] [] [];
    // One that is newer than this table. `Instruction::opcode_name` has its spelling.
    Unknown "unknown opcode" (Variadic) [] [] [UnknownOpcode Dimensions CalledComputations];
    While "while" (Fixed(1)) [PURE] [Condition Body] [];
    Xor "xor" (Fixed(2)) [PURE ELEMENTWISE COMMUTATIVE] [] [];
}

impl Opcode {
    /// The steps of an async operation, with the suffix that each has in sugar such as `dot-start`.
    pub const ASYNC_STEPS: [(Self, &str); 3] = [
        (Self::AsyncStart, "-start"),
        (Self::AsyncUpdate, "-update"),
        (Self::AsyncDone, "-done"),
    ];

    fn info(self) -> &'static Info {
        &TABLE[self as usize]
    }

    /// Its spelling in text and in protos.
    pub fn name(self) -> &'static str {
        self.info().name
    }

    pub fn arity(self) -> Arity {
        self.info().arity
    }

    /// Whether its result depends on its operands alone and it does nothing else, provided
    /// that the same holds for the computations that it calls.
    pub fn is_pure(self) -> bool {
        self.info().traits.contains(Traits::PURE)
    }

    pub fn is_elementwise(self) -> bool {
        self.info().traits.contains(Traits::ELEMENTWISE)
    }

    pub fn is_commutative(self) -> bool {
        self.info().traits.contains(Traits::COMMUTATIVE)
    }

    /// Whether it starts an exchange within a group of devices.
    pub fn is_collective(self) -> bool {
        self.info().traits.contains(Traits::COLLECTIVE)
    }

    /// Whether its result stands for an operation that a later instruction has to end.
    pub fn is_in_flight(self) -> bool {
        use Opcode::*;
        let is_start = matches!(
            self,
            AllGatherStart | AllReduceStart | AsyncStart | CollectivePermuteStart | CopyStart
        );
        is_start || matches!(self, AsyncUpdate | Recv | Send)
    }

    /// False where `-start` or `-done` names an opcode of its own, and for what has no operands to
    /// wait for.
    pub fn has_async_sugar(self) -> bool {
        use Opcode::*;
        let has_own = matches!(
            self,
            AllGather | AllReduce | CollectivePermute | Copy | Recv | Send
        );
        !has_own
            && !matches!(
                self,
                Parameter | Constant | AsyncStart | AsyncUpdate | AsyncDone
            )
    }

    /// What text must spell out. In the IR an empty list is still left out.
    pub fn required_attributes(self) -> &'static [Attr] {
        self.info().required
    }

    /// Its own attributes, the required ones first, without [`Attr::COMMON`].
    pub fn attributes(self) -> impl Iterator<Item = Attr> {
        self.info()
            .required
            .iter()
            .chain(self.info().optional)
            .copied()
    }

    pub fn allows(self, attr: Attr) -> bool {
        self.info().required.contains(&attr)
            || self.info().optional.contains(&attr)
            || Attr::COMMON.contains(&attr)
    }
}

impl std::fmt::Display for Opcode {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(self.name())
    }
}

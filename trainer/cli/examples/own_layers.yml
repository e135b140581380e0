__include__: ['builtin:shapes.yml']

epochs: 1
CenterNet: {backbone: MishNet}
criterion: DIoU

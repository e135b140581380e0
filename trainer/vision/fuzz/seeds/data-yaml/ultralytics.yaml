path: .
train: images
val: [images/b.png]
test:
names:
  0: cat
  1: "dog"
kpt_shape: [2, 3]

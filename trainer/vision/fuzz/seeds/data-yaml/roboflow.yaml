train: &all ../images
valid: *all
nc: 2
names: ['cat', 'dog']
roboflow: {version: 1}
download: |
  text

"""Handwritten digits of 8 by 8 pixels, from the data that comes with scikit-learn."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import minigrad as mg
from minigrad import nn, optim

images, labels = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(images / 16, labels, stratify=labels, random_state=0)

mg.seed(0)
model = nn.Sequential(nn.Dense(64, 128, "relu"), nn.Dropout(0.2), nn.Dense(128, 10))
print(model.summary(x))

optimizer = optim.Adam(model.parameters(), lr=0.005)
mg.fit(model, x, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=40)

accuracy = nn.accuracy(model(x_test), y_test)
print(f"Accuracy on {len(x_test)} digits that it never saw: {accuracy:.1%}")

import numpy as np
import pytest
import torch
from scipy.stats import norm
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture
from torch.func import functional_call

from framescore.errors import InputError
from speechdet.fisher.encoding import FisherVector
from speechdet.fisher.mixture import DiagonalMixture
from speechdet.fisher.statistics import merge

K, D = 5, 4
OFFSETS = torch.tensor([0, 0, 7, 8, 8, 40, 40])


@pytest.fixture
def mixture():
    torch.manual_seed(0)
    mixture = DiagonalMixture(K, D).double()
    mixture.assign(torch.rand(K) + 0.2, 2 * torch.randn(K, D) + 3, torch.rand(K, D) + 0.5)
    return mixture


@pytest.fixture
def descriptors(mixture):
    return 2 * torch.randn(40, D, dtype=torch.float64) + 3


def arrays(mixture):
    return [p.detach().numpy() for p in (mixture.weights, mixture.means, mixture.variances)]


def by_the_equations(bag, mixture):
    """Equations 4 to 6 of Vargas and Hung (2019), a descriptor at a time."""
    weights, means, variances = arrays(mixture)
    vector = np.zeros((K, 2, D))
    for x in bag.numpy():
        densities = weights * norm.pdf(x, means, variances**0.5).prod(1)
        gamma = (densities / densities.sum())[:, None]
        z = (x - means) / variances**0.5
        vector[:, 0] += gamma * z / (len(bag) * np.sqrt(weights[:, None]))
        vector[:, 1] += gamma * (z**2 - 1) / (len(bag) * np.sqrt(2 * weights[:, None]))
    return vector.ravel()


def root(z):
    return np.sign(z) * np.sqrt(np.abs(z))


def unit(z):
    return z / (np.linalg.norm(z) or 1)


@pytest.mark.parametrize(
    ("normalisation", "finish"),
    [
        ("none", lambda z: z),
        ("power_l2", lambda z: unit(root(z))),
        ("l2_power", lambda z: root(unit(z))),
    ],
)
def test_a_batch_matches_the_equations(mixture, descriptors, normalisation, finish):
    vectors = FisherVector(mixture, normalisation, softening=1e-20)(descriptors, OFFSETS)
    bags = descriptors.split(OFFSETS.diff().tolist())
    expected = [finish(by_the_equations(bag, mixture)) for bag in bags]
    np.testing.assert_allclose(vectors.detach(), expected, atol=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-5), (torch.float32, 1e-4)])
@pytest.mark.parametrize("improved", [False, True])
def test_matches_scikit_image(mixture, descriptors, improved, dtype, tolerance):
    oracle = GaussianMixture(K, covariance_type="diag")
    oracle.weights_, oracle.means_, oracle.covariances_ = arrays(mixture)
    oracle.precisions_cholesky_ = oracle.covariances_**-0.5
    # It adds K values for the weights, and has the opposite sign for the deviations.
    theirs = fisher_vector(descriptors.numpy(), oracle, improved=improved)[K:].reshape(2, K, D)
    expected = np.stack([theirs[0], -theirs[1]], axis=1).ravel()
    layer = FisherVector(mixture, "power_l2" if improved else "none").to(dtype)
    ours = layer(descriptors.to(dtype)).detach()[0]
    np.testing.assert_allclose(ours, unit(expected) if improved else expected, atol=tolerance)


@pytest.mark.parametrize("normalisation", ["none", "power_l2", "l2_power"])
def test_gradients_reach_descriptors_and_every_parameter(mixture, descriptors, normalisation):
    layer = FisherVector(mixture, normalisation, softening=1e-3)
    names, parameters = zip(*layer.named_parameters(), strict=True)
    assert len(names) == 3

    def encode(rows, *values):
        return functional_call(layer, dict(zip(names, values, strict=True)), (rows, OFFSETS[:5]))

    assert torch.autograd.gradcheck(encode, (descriptors[:8].requires_grad_(), *parameters))


@pytest.mark.parametrize("offsets", [[0], [0, 0], [0, 0, 0], [0, 0, 1, 1]])
def test_empty_bags_give_zeros_and_finite_gradients(mixture, offsets):
    layer = FisherVector(mixture).float()
    rows = mixture.means[: offsets[-1]].detach().requires_grad_()  # on a mean, where z is 0
    vectors = layer(rows, torch.tensor(offsets))
    assert vectors.shape == (len(offsets) - 1, 2 * K * D)
    np.testing.assert_allclose(vectors.detach().norm(dim=1), np.diff(offsets), atol=1e-6)
    gradients = torch.autograd.grad(vectors.sum(), [rows, *layer.parameters()])
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_summed_statistics_encode_like_the_joined_bags(mixture, descriptors):
    layer = FisherVector(mixture)
    spans = torch.tensor([[0, 6], [1, 3], [3, 4], [2, 2], [2, 5]])
    joined = merge(mixture.statistics(descriptors, OFFSETS), *spans.T)
    expected = [layer(descriptors, OFFSETS[span]) for span in spans]
    torch.testing.assert_close(
        layer.encode(joined, mixture.terms()).dense().flatten(1), torch.cat(expected)
    )


def test_a_batch_of_several_chunks_equals_its_bags_one_by_one(mixture):
    sizes = [1500, 0, 700, 5000, 3, 0, 2048, 1]
    rows = (2 * torch.randn(sum(sizes), D, dtype=torch.float64) + 3).requires_grad_()
    layer = FisherVector(mixture)
    together = layer(rows, torch.tensor([0, *sizes]).cumsum(0))
    apart = torch.cat([layer(bag) for bag in rows.split(sizes)])
    torch.testing.assert_close(together, apart)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), rows) for v in (together, apart)))


def test_a_nan_descriptor_spoils_its_own_bag_only(mixture, descriptors):
    descriptors[7, 0] = torch.nan
    spoilt = FisherVector(mixture)(descriptors, OFFSETS).isnan().any(1)
    assert spoilt.tolist() == [False, False, True, False, False, False]


@pytest.mark.parametrize(("width", "offsets"), [(D + 1, [0, 5]), (D, [0, 6]), (D, [0, 4, 2])])
def test_malformed_bags_are_refused(mixture, width, offsets):
    with pytest.raises(InputError, match="expected"):
        FisherVector(mixture)(torch.zeros(5, width).double(), torch.tensor(offsets))

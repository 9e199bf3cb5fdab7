#include <gtest/gtest.h>

#include "quant.h"

TEST(Total, OfPositiveWeights)
{
    const weight w[] = {3, 5, 7};
    EXPECT_EQ(total(3, w), 15);
}

TEST(Total, OfMixedWeights)
{
    const weight w[] = {weight(-3), 5, weight(-7)};
    EXPECT_EQ(total(3, w), -5);
}
